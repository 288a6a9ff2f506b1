#include "core/graph/dry_run.hpp"
#include "core/messages/message.hpp"
#include "core/neural/penalty_term.hpp"
#include "gyre/core/layer_values.hpp"
#include "gyre/layers/recurrent.hpp"
#include "gyre/train/save_as_model.hpp"
#include "layers/common.hpp"
#include "layers/network/layer_graph.hpp"
#include "leaf_binder.hpp"
#include "train/jobs/builtin_readers.hpp"
#include "train/weights.hpp"

namespace gyre::python {
namespace {

using States = std::vector<RecurrentLayer::State>;

DType dtype_named(const Json& name) {
  for (const DType dtype : {float32, float64, int32, int64}) {
    if (name.as_string() == to_string(dtype)) return dtype;
  }
  fail("there is no type ", name.dump());
}

/// A list of layers, wired in a graph of its own to the inputs of a request.
class LayerStack {
 public:
  LayerStack(const Json& source, const CallRequest& request, std::optional<std::uint64_t> seed)
      : graph(seed.value_or(0)), root_(Json{{"model", source}}), wiring_(wire(request.dtype)) {
    if (!seed) dry_run_.emplace(graph);
    const std::vector<std::string> names = group_inputs(request.inputs.size());
    wiring_.check(names, {wiring_.names().back()}, /*sized=*/false);
    if (request.takes_lengths) lengths = graph.input("lengths", int32, {"batch"});
    for (const CallRequest::Input& input : request.inputs) {
      std::vector<Axis> axes{"batch"};
      if (input.has_steps) axes.insert(axes.begin(), "steps");
      axes.insert(axes.end(), input.shape.begin(), input.shape.end());
      const Expr x = graph.input(names[inputs.size()], input.dtype, axes);
      inputs.emplace_back(x, x, input.has_steps ? lengths : Expr());
    }
  }

  /// Null unless it is the only layer.
  RecurrentLayer* cell() const { return layers_.size() == 1 ? LayerTraits(*layers_[0]).recurrent : nullptr; }
  const Options* not_causal() const { return wiring_.not_causal(); }

  void carry_state() {
    for (const std::unique_ptr<Layer>& layer : layers_) layer->carry_state();
  }

  NeuralVariable run() {
    LayerGraph::Values values;
    for (const NeuralVariable& input : inputs) values.emplace(input.train().node()->attributes.text, input);
    Provenance provenance;
    return wiring_.run(values, provenance).at(wiring_.names().back());
  }

  /// As `run`, from the given states, which become the final ones.
  NeuralVariable run_cell(States& states) {
    const Options& options = wiring_.options_of(wiring_.names()[0]);
    RecurrentLayer::Result result;
    on_behalf_of(options, [&] { result = cell()->run(inputs[0], states, {inputs.begin() + 1, inputs.end()}); });
    states = result.finals;
    if (!result.states.empty()) return concat(result.states, 2);
    return options.filled().at("output") == Json("last") ? result.last : result.sequence;
  }

  /// After a run.
  std::vector<Parameter> parameters() const {
    if (!dry_run_) wiring_.require_used_initializers();
    if (!dry_run_) wiring_.preload(".");
    std::vector<Parameter> all;
    for (const std::unique_ptr<Layer>& layer : layers_) std::ranges::copy(layer->parameters(), std::back_inserter(all));
    return all;
  }

  Graph graph;
  std::vector<NeuralVariable> inputs;
  Expr lengths;

 private:
  LayerGraph wire(DType dtype) {
    const std::vector<Options> list = root_.typed_list("model", "", layer_family(registry_), true);
    root_.finish();
    return {list, registry_, false, [&](const std::string& name, std::unique_ptr<Layer> layer) -> Layer& {
              layer->set_name(name);
              layer->set_dtype(dtype);
              return *layers_.emplace_back(std::move(layer));
            }};
  }

  Registry registry_ = with_builtin_readers();
  Options root_;
  std::vector<std::unique_ptr<Layer>> layers_;
  LayerGraph wiring_;
  std::optional<DryRun> dry_run_;
};

/// One tensor `[passes, batch, ...]` of a cell's state, where a pass is a layer in one direction.
struct StateTensor {
  std::size_t state = 0;
  std::vector<std::size_t> passes;
  Sizes shape;
};

/// One for each state, or several if it differs in shape between the layers, as a cell's earlier inputs may.
std::vector<StateTensor> state_tensors(const States& finals) {
  std::vector<StateTensor> tensors;
  for (std::size_t state = 0; state < finals[0].size(); ++state) {
    for (std::size_t pass = 0; pass < finals.size(); ++pass) {
      Sizes shape;
      for (const Dim& size : std::span(finals[pass].at(state).train().shape()).subspan(1))
        shape.push_back(size.value());
      if (pass == 0 || tensors.back().shape != shape) tensors.push_back({state, {}, shape});
      tensors.back().passes.push_back(pass);
    }
  }
  return tensors;
}

[[noreturn]] void refuse_states(std::size_t given, std::size_t count) {
  fail("the state has ", given, " tensors, but the layer has ", count, "; pass the one that return_state=True gave");
}

/// Makes the inputs for a cell's initial states, whose shapes show only once it has run.
States initial_states(LayerStack& stack, const Json& source, const CallRequest& request, std::vector<Expr>& inputs) {
  States states;
  if (request.takes_states == 0) return states;
  LayerStack trial(source, request, {});
  trial.run_cell(states);
  const std::vector<StateTensor> tensors = state_tensors(states);
  if (request.takes_states > tensors.size()) refuse_states(request.takes_states, tensors.size());
  states.assign(states.size(), {});
  for (const StateTensor& tensor : std::span(tensors).first(request.takes_states)) {
    std::vector<Axis> axes{tensor.passes.size(), "batch"};
    axes.insert(axes.end(), tensor.shape.begin(), tensor.shape.end());
    const Expr all = inputs.emplace_back(stack.graph.input(message("state[", inputs.size(), ']'), request.dtype, axes));
    for (std::int64_t i = 0; const std::size_t pass : tensor.passes) states[pass].emplace_back(all[i++]);
  }
  return states;
}

/// What a run leaves for its trace.
struct LayerRun {
  NeuralVariable output;
  std::vector<Expr> initial_states;
  std::vector<Expr> final_states;
};

LayerRun run_with_cell_states(LayerStack& stack, const Json& source, const CallRequest& request) {
  LayerRun run;
  States states = initial_states(stack, source, request, run.initial_states);
  run.output = stack.run_cell(states);
  for (const StateTensor& tensor : state_tensors(states)) {
    std::vector<Expr> sides;
    for (const std::size_t pass : tensor.passes) {
      const NeuralVariable& state = states[pass][tensor.state];
      sides.push_back(request.training ? state.train() : state.test());
    }
    run.final_states.push_back(gyre::stack(sides));
  }
  return run;
}

/// The state of any other layers is what they would carry from chunk to chunk of a stream.
LayerRun run_with_carried_states(LayerStack& stack, const CallRequest& request) {
  if (request.takes_states == 0 && !request.gives_states) return {stack.run()};
  if (stack.not_causal() == nullptr) stack.carry_state();
  LayerRun run{stack.run()};
  if (const Options* layer = stack.not_causal())
    layer->fail({}, "this layer looks ahead, so there is no state to go on from; make the cell a Layer of its own");
  for (const Update& update : stack.graph.get_updates(request.training ? default_updates_key : "test")) {
    if (!VariableState::of(update.variable).carried) continue;
    run.final_states.push_back(update.value);
    if (request.takes_states > 0) run.initial_states.push_back(update.variable.stored());
  }
  if (run.initial_states.size() != request.takes_states) refuse_states(request.takes_states, run.final_states.size());
  return run;
}

}  // namespace

CallRequest::CallRequest(const Json& json)
    : dtype(dtype_named(json.at("dtype"))),
      training(json.at("training").as_bool()),
      takes_lengths(json.at("takes_lengths").as_bool()),
      takes_states(json.at("takes_states").as<std::size_t>()),
      takes_seed(json.at("takes_seed").as_bool()),
      gives_penalty(json.at("gives_penalty").as_bool()),
      gives_lengths(json.at("gives_lengths").as_bool()),
      gives_states(json.at("gives_states").as_bool()) {
  for (const Json& input : json.at("inputs").items())
    inputs.push_back({dtype_named(input.at("dtype")), input.at("has_steps").as_bool(), input.at("shape").as<Sizes>()});
  const Json& shapes = json.at("weights");
  for (const std::string& name : shapes.keys()) weights.push_back({name, shapes.at(name).as<Sizes>()});
}

Trace trace_layers(const Json& source, const CallRequest& request, std::optional<std::uint64_t> seed) {
  LayerStack stack(source, request, seed);
  const LayerRun run =
      stack.cell() != nullptr ? run_with_cell_states(stack, source, request) : run_with_carried_states(stack, request);
  if (request.gives_lengths && !is_sequence(run.output)) fail("return_lengths: the output has no steps");
  const NeuralVariable output = clear_padding(run.output);
  const Expr side = request.training ? output.train() : output.test();

  Trace trace;
  LeafBinder binder(stack.graph, trace, request);
  for (const Variable& variable : stack.graph.variables()) {
    if (VariableState::of(variable).carried) binder.start_at_zero(variable);
  }
  for (const NeuralVariable& input : stack.inputs)
    binder.add_argument(input.train(), input.train().node()->attributes.text);
  if (request.takes_lengths) binder.add_argument(stack.lengths, "lengths");
  for (std::size_t i = 0; const Expr& state : run.initial_states)
    binder.add_argument(state, message("state[", i++, ']'));
  binder.add_weights_and_seed(stack.parameters());

  trace.has_penalty = !penalty_terms(stack.graph).empty();
  trace.results.push_back(binder.copied(side));
  binder.add_further_results(total_penalty(stack.graph), side, output.lengths());
  for (const Expr& state : std::span(run.final_states).first(request.gives_states ? run.final_states.size() : 0))
    trace.results.push_back(binder.copied(state));
  return trace;
}

void save_layers(const std::string& path, const Json& source, const CallRequest& request, std::int64_t tokens,
                 const WeightValues& weights) {
  LayerStack stack(source, request, {});
  if (stack.not_causal() == nullptr) stack.carry_state();
  const NeuralVariable output = stack.run();
  std::vector<Variable> variables;
  for (const Parameter& parameter : stack.parameters()) variables.push_back(parameter.variable);
  set_values(variables, weights);
  std::vector<ModelInput> inputs;
  for (const NeuralVariable& input : stack.inputs) {
    ModelInput& added = inputs.emplace_back(ModelInput{input});
    for (std::int64_t i = 0; is_integer(input.dtype()) && i < tokens; ++i) added.labels.push_back(std::to_string(i));
  }
  save_as_model(path, inputs, {{output}});
}

}  // namespace gyre::python
