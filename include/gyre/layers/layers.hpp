#pragma once

// Every built-in layer, loss and initializer, and the registry.
#include "gyre/layers/activation.hpp"
#include "gyre/layers/attention.hpp"
#include "gyre/layers/cells.hpp"
#include "gyre/layers/containers.hpp"
#include "gyre/layers/convolution.hpp"
#include "gyre/layers/ctc.hpp"
#include "gyre/layers/dense.hpp"
#include "gyre/layers/dropout.hpp"
#include "gyre/layers/embedding.hpp"
#include "gyre/layers/initializers.hpp"
#include "gyre/layers/losses.hpp"
#include "gyre/layers/normalization.hpp"
#include "gyre/layers/recurrent.hpp"
#include "gyre/layers/registry.hpp"
#include "gyre/layers/shaping.hpp"
