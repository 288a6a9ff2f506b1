#pragma once

#include <cstdint>

#include "gyre/core/graph.hpp"

namespace gyre {

/// While one lives, layers make their parameters without values, and the graph's size is limited. So a config that asks
/// for too much is refused quickly, before any memory is touched. The parameters must be set before they are read.
class DryRun {
 public:
  explicit DryRun(Graph& graph);
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;
  ~DryRun();

  // Each throws past its limit.
  void count_node();
  void count_layer_call();
  Tensor unset_parameter(DType dtype, const Sizes& shape);

 private:
  Graph& graph_;
  std::int64_t nodes_ = 0;
  std::int64_t layer_calls_ = 0;
  std::int64_t parameter_elements_ = 0;
};

}  // namespace gyre
