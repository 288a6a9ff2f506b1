#pragma once

#include "layers/network/layer_graph.hpp"

namespace gyre {

/// Copies of a block in a row, numbered from 0, each with weights of its own. Any inputs after the first go to all.
class Repeat final : public LayerGroup {
 public:
  Repeat(const Options& options, const Registry& registry);
};

}  // namespace gyre
