#pragma once

// All of Gyre but the conversions that are slow to compile: <gyre/core/armadillo.hpp> and <gyre/core/nlohmann.hpp>.
#include "gyre/check/check_layer.hpp"
#include "gyre/cli/command_line.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/heads.hpp"
#include "gyre/core/layer_values.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/core/ops.hpp"
#include "gyre/core/print.hpp"
#include "gyre/data/reader.hpp"
#include "gyre/inference.hpp"
#include "gyre/layers/layers.hpp"
#include "gyre/runtime/function.hpp"
#include "gyre/runtime/nested_function.hpp"
#include "gyre/train/optimize.hpp"
#include "gyre/train/save_as_model.hpp"
#include "gyre/train/trainer.hpp"
