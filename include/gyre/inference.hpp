#pragma once

// All that an application needs to run a trained model. Link gyre::inference.
#include "gyre/model/model.hpp"
#include "gyre/model/stream.hpp"
