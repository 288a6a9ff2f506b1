#include "core/graph/dry_run.hpp"

#include "core/graph/graph_state.hpp"
#include "core/graph/tensor_storage.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_model_nodes = 100'000;
constexpr std::int64_t max_model_layer_calls = 100'000;
constexpr std::int64_t max_model_parameters = std::int64_t{1} << 31;

}  // namespace

DryRun::DryRun(Graph& graph) : graph_(graph) { GraphState::of(graph_).dry_run = this; }

DryRun::~DryRun() { GraphState::of(graph_).dry_run = nullptr; }

void DryRun::count_node() {
  if (++nodes_ > max_model_nodes)
    fail("the model is past the limit of ", max_model_nodes, " operations; use fewer layers");
}

void DryRun::count_layer_call() {
  if (++layer_calls_ > max_model_layer_calls)
    fail("the model is past the limit of ", max_model_layer_calls, " calls of layers; use fewer");
}

Tensor DryRun::unset_parameter(DType dtype, const Sizes& shape) {
  parameter_elements_ += checked_count(shape);
  if (parameter_elements_ > max_model_parameters)
    fail("the model is past the limit of 2^31 parameters; use smaller or fewer layers");
  Tensor unset;
  TensorStorage::resize(unset, dtype, shape);
  return unset;
}

}  // namespace gyre
