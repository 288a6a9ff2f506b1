#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gyre/core/layer.hpp"

namespace gyre::bench {

/// The cells of the workloads, and then those that only Gyre is timed on.
std::vector<std::string> cell_names();

std::unique_ptr<Layer> make_cell(const std::string& name, std::int64_t size);

}  // namespace gyre::bench
