#pragma once

#include "model/file/saved_model.hpp"

namespace gyre {

/// An imported model as its own file had it: inputs and outputs of any types and axes, with no steps or batch implied.
/// A model file keeps it as a graph of its own, which only `Model::run` parses.
struct NamedCall {
  struct Port {
    std::string name;
    Expr value;
    /// For an input: whether it may be left out, and is then zeros.
    bool is_state = false;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// The text for `SavedModel::named_call`.
std::string named_call_to_json(const NamedCall& call);
/// Builds it in `graph`, with the model's weights as constants. Throws `InputError` if it is damaged.
NamedCall named_call_from_json(const SavedModel& model, Graph& graph);

}  // namespace gyre
