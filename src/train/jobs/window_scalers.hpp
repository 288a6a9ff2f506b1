#pragma once

#include <string>

#include "gyre/core/signature.hpp"

namespace gyre {

/// Suits the scalers to a model that is one `window_norm` with `scale`, so that a series far smaller than the rest is
/// treated like them. Each target takes the scaler of the input whose level is added to it. Their offset then cancels
/// out, and becomes zero, since subtracting it would round such a series away. `config` has its defaults filled in.
Signature with_window_scalers(Signature signature, const Json& config);

/// Empty unless the config's model ends in a `window_norm` whose loss cannot be treated so.
std::string window_norm_warning(const Json& config);

}  // namespace gyre
