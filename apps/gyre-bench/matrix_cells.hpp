#pragma once

#include <memory>
#include <string>

#include "gyre/core/layer.hpp"

namespace gyre::bench {

/// A cell of matrix_workloads.json. Its parameters are "w" `[values, width]`, "b", and for Mamba "a".
std::unique_ptr<Layer> make_matrix_cell(const std::string& name, std::int64_t width, std::int64_t heads);

}  // namespace gyre::bench
