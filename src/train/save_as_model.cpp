// A model file names its inputs and their sizes by its signature. So the user's graph is copied to one that does, with
// the signature read off the inputs, and the weights found by walking back from the outputs.

#include "gyre/train/save_as_model.hpp"

#include <algorithm>

#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "model/file/shown_graph.hpp"

namespace gyre {
namespace {

const std::string& input_name(const Expr& input) { return input.node()->attributes.text; }

/// The name of a size that each call decides; empty for any other.
std::string size_name(const Dim& size) {
  std::vector<Expr> atoms;
  collect_atoms(size, atoms);
  const bool is_named = atoms.size() == 1 && made_by(atoms[0], op::symbol) && Dim::of(atoms[0]) == size;
  return is_named ? input_name(atoms[0]) : "";
}

Field field_of(const ModelInput& input) {
  const Expr& x = input.value.test();
  if (!x.defined() || !made_by(x, op::input)) fail("each input must come from Graph::input");
  const std::string what = message("the input ", in_quotes(input_name(x)), " is ", x);
  const bool per_step = x.rank() > 1 && size_name(x.shape(1)) == "batch" && !size_name(x.shape(0)).empty();
  const std::span<const Dim> item = std::span(x.shape()).subspan(std::min(x.rank(), per_step ? 2 : 1));
  if ((!per_step && (x.rank() == 0 || size_name(x.shape(0)) != "batch")) ||
      !std::ranges::all_of(item, &Dim::is_constant)) {
    fail(what, R"(; give it the axes {"steps", "batch", ...} or {"batch", ...}, with numbers for the others)");
  }
  if (x.dtype() != (input.labels.empty() ? float32 : int32))
    fail(what, "; a model takes float32 numbers, or int32 tokens whose vocabulary is in ModelInput::labels");
  const Expr& lengths = input.value.lengths();
  if (lengths.defined() && (!per_step || !made_by(lengths, op::input)))
    fail(what, "; only a sequence has lengths, and they must come from Graph::input");

  Field field{.name = input_name(x), .steps = per_step ? size_name(x.shape(0)) : "", .ragged = lengths.defined()};
  for (const Dim& size : item) field.shape.push_back(size.value());
  field.labels = input.labels;
  return field;
}

Signature signature_from(const std::vector<ModelInput>& inputs) {
  Signature signature;
  for (const ModelInput& input : inputs) signature.inputs.push_back(field_of(input));
  // Readers and exports know the first axis of steps by its usual name.
  const auto sequence = std::ranges::find_if(signature.inputs, &Field::per_step);
  if (sequence == signature.inputs.end() || std::ranges::count(signature.inputs, "steps", &Field::steps) > 0)
    return signature;
  const std::string own = sequence->steps;
  for (Field& field : signature.inputs) field.steps = field.steps == own ? "steps" : field.steps;
  return signature;
}

/// Copies values of the user's graph into a model's.
class ModelBuilder : public Rewriter {
 public:
  ModelBuilder(SavedModel& model, Graph& source) : Rewriter(*model.graph), model_(model), source_(source) {}

  void bind_input(const NeuralVariable& input, const Field& field) {
    if (field.per_step()) bind(input.test().node()->sizes[0], steps_symbol(field));
    bind_leaf(input.test(), placeholder_named(model_.inputs, field.name));
    if (!field.ragged) return;
    const Expr lengths = placeholder_named(model_.inputs, field.lengths_name());
    if (const Expr& known = lengths_.try_emplace(field.steps, input.lengths()).first->second;
        !known.is(input.lengths())) {
      fail("the input ", in_quotes(field.name), " has lengths of its own, so give its first axis a name of its own");
    }
    bind_leaf(input.lengths(), cast(lengths, input.lengths().dtype()));
  }

  Expr copied(const Expr& x) { return x.defined() ? run({&x, 1}, root_scope(source_))[0] : x; }

  /// Of the carried state that the values copied so far read.
  void add_state_updates() {
    Updates writes = source_.get_updates("test");
    std::ranges::copy(source_.get_updates(), std::back_inserter(writes));
    // Copying one may add another.
    for (std::size_t next = 0; next < carried_.size();) {
      const Variable variable = carried_[next++];
      const auto write = std::ranges::find_if(writes, [&](const Update& each) { return each.variable.is(variable); });
      if (write == writes.end()) fail("nothing assigns to the carried state ", in_quotes(variable.name()));
      model_.state.push_back({(*this)(variable.stored()).node()->attributes.variable, copied(write->value)});
    }
  }

  const std::unordered_set<Expr>& leaves() const { return leaves_; }

 private:
  Expr steps_symbol(const Field& field) const { return placeholder_named(model_.inputs, field.name).node()->sizes[0]; }

  void bind_leaf(const Expr& leaf, const Expr& replacement) {
    leaves_.insert(leaf);
    bind(leaf, replacement);
  }

  std::vector<Expr> visit(const Node& node) override {
    if (node.op == &op::input) {
      fail("the outputs need the input ", in_quotes(node.attributes.text),
           "; list it, or for lengths, list the sequence with_lengths");
    }
    if (node.op != &op::variable) return copy(node);
    const Variable& variable = node.attributes.variable;
    if (VariableState::of(variable).is_random_state)
      fail("the outputs draw random numbers; give a NeuralVariable whose test side draws none");
    leaves_.insert(node.output());
    if (!VariableState::of(variable).carried)
      return {model_.weights.emplace_back(target().variable(variable.name(), variable.value())).stored()};
    carried_.push_back(variable);
    return {target().carried_state(variable.name(), node.attributes.dtype, attributes_of(node).dims).stored()};
  }

  SavedModel& model_;
  Graph& source_;
  std::map<std::string, Expr> lengths_;
  std::vector<Variable> carried_;
  std::unordered_set<Expr> leaves_;
};

bool has_steps(const ModelOutput& output) {
  if (!output.value.defined()) fail("the output ", in_quotes(output.name), " is undefined");
  const Expr& y = output.value.test();
  const bool per_step = y.rank() > 1 && size_name(y.shape(1)) == "batch";
  if (!per_step && (y.rank() == 0 || size_name(y.shape(0)) != "batch"))
    fail("the output ", in_quotes(output.name), " is ", y, ", not [steps, batch, ...] or [batch, ...]");
  return per_step;
}

/// A model file names the classes of an output by a target.
std::string add_target(Signature& signature, const ModelOutput& output, bool is_only_one) {
  const bool per_step = has_steps(output);
  if (output.labels.empty()) return {};
  const Expr& y = output.value.test();
  if (y.rank() != (per_step ? 3 : 2) ||
      (y.shape(-1) != std::ssize(output.labels) && (y.shape(-1) != 1 || output.labels.size() != 2))) {
    fail("the output ", in_quotes(output.name), " is ", y, ", but has ", output.labels.size(), " labels");
  }
  const std::string name = is_only_one ? "target" : output.name + "_target";
  signature.targets.push_back({.name = name, .steps = per_step ? "steps" : "", .labels = output.labels});
  return name;
}

SavedModel model_between(const std::vector<ModelInput>& inputs, const std::vector<ModelOutput>& outputs) {
  if (inputs.empty() || outputs.empty()) fail("a model needs an input and an output");
  SavedModel model{.graph = std::make_shared<Graph>(), .config = Json::object(), .signature = signature_from(inputs)};
  for (const ModelOutput& output : outputs) {
    if (std::ranges::count(outputs, output.name, &ModelOutput::name) > 1)
      fail("two outputs are named ", in_quotes(output.name), "; give each a name of its own");
    model.outputs.push_back({.name = output.name,
                             .per_step = has_steps(output),
                             .target = add_target(model.signature, output, outputs.size() == 1)});
  }
  model.inputs = make_placeholders(*model.graph, model.signature);

  Graph& source = outputs[0].value.graph();
  ModelBuilder builder(model, source);
  for (std::size_t i = 0; i < inputs.size(); ++i) builder.bind_input(inputs[i].value, model.signature.inputs[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    require_visible(source, outputs[i].value.test(), "the output " + in_quotes(outputs[i].name));
    model.outputs[i].value = builder.copied(outputs[i].value.test());
    model.outputs[i].lengths = builder.copied(outputs[i].value.lengths());
  }
  builder.add_state_updates();

  std::vector<NamedValue> shown = showable_values(source, builder.leaves());
  for (NamedValue& named : shown) {
    named.value = builder.copied(named.value);
    named.lengths = builder.copied(named.lengths);
  }
  model.shown = shown_to_json(shown);
  model.causal = true;
  complete_stream_state(model, /*has_weights=*/true);
  return model;
}

}  // namespace

void save_as_model(const std::string& path, const std::vector<ModelInput>& inputs,
                   const std::vector<ModelOutput>& outputs) {
  SavedModel model;
  try {
    model = model_between(inputs, outputs);
  } catch (const Error& error) {
    fail("save_as_model: ", error.what());
  }
  save_model(path, model);
}

}  // namespace gyre
