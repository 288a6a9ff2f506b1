#pragma once

#include <string>
#include <vector>

#include "gyre/core/json.hpp"

namespace gyre {

/// A trained model's "data" after settings such as "data.gaps=ignore". Throws `InputError` for an option that does not
/// merely say how files are read.
Json with_reading_options(const Json& data, const std::vector<std::string>& settings);

}  // namespace gyre
