#include "gyre/core/layer.hpp"

#include <algorithm>
#include <list>
#include <optional>

#include "core/graph/dry_run.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/scope.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/neural/layer_values.hpp"
#include "core/neural/seed.hpp"
#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {
namespace {

constexpr double max_parameter_elements = 1 << 30;
constexpr const char* test_updates_key = "test";

std::string numbered(const std::string& name, int number) { return number == 1 ? name : message(name, '_', number); }

std::string unused_layer_name(const Graph& graph) {
  const std::vector<Variable> variables = graph.variables();
  for (int number = 1;; ++number) {
    const std::string name = numbered("layer", number);
    const auto is_under = [&](const Variable& variable) { return variable.name().starts_with(name + "."); };
    if (std::ranges::none_of(variables, is_under)) return name;
  }
}

}  // namespace

struct LayerState {
  struct Owned {
    Variable variable;
    const LayerState* owner;
    bool statistic;
  };
  struct ActiveCall {
    ActiveCall(const std::vector<NeuralVariable>& given, DType type, const std::string& name)
        : graph(given[0].graph()), scope(current_scope(graph)), inputs(given), dtype(type), label(graph, name) {}

    Graph& graph;
    const Scope* scope;
    std::vector<NeuralVariable> inputs;
    DType dtype;
    LayerLabel label;
    /// Of `compute_tensor`, so that the default test computation can share its nodes.
    Expr train_input;
    Expr train_output;
  };

  std::string name;
  std::string scope;
  LayerState* parent = nullptr;
  std::vector<std::unique_ptr<Layer>> parts;
  Options options;
  Initializers initializers;
  Initializer usual_initializer;
  std::optional<DType> dtype;
  bool frozen = false;
  bool carries_state = false;
  /// Those of the parts too.
  std::vector<Owned> variables;
  std::list<ActiveCall> calls;

  static LayerState& of(Layer& layer) {
    if (!layer.state_) layer.state_ = std::make_unique<LayerState>();
    return *layer.state_;
  }
  static const LayerState& of(const Layer& layer) {
    static const LayerState untouched;
    return layer.state_ ? *layer.state_ : untouched;
  }

  /// The nearest value that is set, from here up to the outermost layer.
  template <class Get>
  auto inherited(const Get& get) const {
    const LayerState* layer = this;
    while (!get(*layer) && layer->parent != nullptr) layer = layer->parent;
    return get(*layer);
  }

  bool is_frozen() const {
    return inherited([](const LayerState& layer) { return layer.frozen; });
  }

  std::string path() const {
    const std::string outer = parent != nullptr ? parent->path() : "";
    return outer.empty() ? name : outer + "." + name;
  }

  std::string described() const { return path().empty() ? "a layer" : "layer " + in_quotes(path()); }

  void require_unused(const char* setting) const {
    if (!variables.empty()) fail(described(), ": call ", setting, " before the layer's first use");
  }

  const ActiveCall& call() const {
    if (calls.empty()) fail(described(), " asks for a parameter outside a call; ask in `compute` or `step`");
    return calls.back();
  }

  std::string suffix() const { return (parent != nullptr ? parent->suffix() : "") + scope; }

  std::string full_name(const std::string& own) {
    LayerState* root = this;
    while (root->parent != nullptr) root = root->parent;
    if (root->name.empty()) root->name = unused_layer_name(call().graph);
    return path() + "." + own + suffix();
  }

  void check_reuse(const Variable& variable, const Sizes& shape) const {
    const std::optional<Variable> found = call().graph.find_variable(variable.name());
    if (!found || !found->is(variable)) fail(described(), " belongs to another graph; make a new layer for each graph");
    const Tensor value = variable.value();
    if (value.shape() != shape || value.dtype() != call().dtype) {
      fail(variable.name(), " was made as ", value.dtype(), value.shape(), " and is now needed as ", call().dtype,
           shape, "; a layer that is used twice needs inputs of one width and type");
    }
  }

  Variable variable(const std::string& own, const Sizes& shape, const Initializer& initializer, bool statistic) {
    const std::string full = full_name(own);
    for (const Owned& known : variables) {
      if (known.variable.name() != full) continue;
      check_reuse(known.variable, shape);
      return known.variable;
    }
    double elements = 1;
    for (const std::int64_t size : shape) elements *= static_cast<double>(size);
    if (elements > max_parameter_elements) fail(full, " would be ", shape, ", over 2^30 elements; use a smaller size");
    if (!initializer) fail(full, " has no initializer");

    Graph& graph = call().graph;
    DryRun* const dry_run = GraphState::of(graph).dry_run;
    const Tensor initial = dry_run != nullptr ? dry_run->unset_parameter(call().dtype, shape)
                                              : initializer(shape, seed_for(graph.seed(), full));
    if (initial.shape() != shape) fail(full, " is ", shape, ", but its initializer gave ", initial.shape());
    Variable made = graph.variable(full, initial.cast(call().dtype));
    for (LayerState* layer = this; layer != nullptr; layer = layer->parent) {
      layer->variables.push_back({made, this, statistic});
    }
    return made;
  }
};

LayerCall LayerCall::of(const Layer& layer) {
  const LayerState& state = LayerState::of(layer);
  const bool sees_inputs = !state.calls.empty() && state.call().scope == current_scope(state.call().graph);
  return {state.path(), state.suffix(), sees_inputs ? state.call().inputs : std::vector<NeuralVariable>()};
}

Layer::Call::Call(Layer& layer, const std::vector<NeuralVariable>& inputs) : state_(LayerState::of(layer)) {
  state_.options.finish();
  if (inputs.empty()) fail(state_.described(), " needs an input");
  std::optional<DType> dtype;
  for (const NeuralVariable& input : inputs) {
    if (!input.defined()) fail(state_.described(), " was given an undefined input");
    if (is_floating(input.dtype())) {
      dtype = dtype.value_or(input.dtype());
    } else if (!layer.takes_labels()) {
      fail(state_.described(), " takes numbers, not labels or tokens (", input.train(),
           "); put an embedding or a one_hot layer before it");
    }
  }
  if (DryRun* dry_run = GraphState::of(inputs[0].graph()).dry_run) dry_run->count_layer_call();
  if (!dtype) dtype = state_.inherited([](const LayerState& outer) { return outer.dtype; });
  state_.calls.emplace_back(inputs, dtype.value_or(float32), state_.path());
}

Layer::Call::~Call() { state_.calls.pop_back(); }

NeuralVariable Layer::Carried::value() const {
  return NeuralVariable(train.read(default_updates_key), test.read(test_updates_key));
}

void Layer::Carried::hand_on(const NeuralVariable& next) const {
  train.assign(next.train(), default_updates_key);
  test.assign(next.test(), test_updates_key);
}

Layer::Layer() noexcept = default;
Layer::Layer(const Options& options) { LayerState::of(*this).options = options; }
Layer::Layer(const Layer& /*other*/) noexcept {}
// NOLINTNEXTLINE(bugprone-unhandled-self-assignment,cert-oop54-cpp): nothing is assigned.
Layer& Layer::operator=(const Layer& /*other*/) noexcept { return *this; }
Layer::~Layer() = default;

NeuralVariable Layer::operator()(const NeuralVariable& x) { return (*this)(std::vector<NeuralVariable>{x}); }

NeuralVariable Layer::operator()(const std::vector<NeuralVariable>& inputs) {
  if (dynamic_cast<NeuralVariable*>(this) != nullptr) return combine(inputs);
  const Call call(*this, inputs);
  const Graph& graph = inputs[0].graph();
  std::vector<LayerValues::Named>& named = LayerValues::of(graph).named;
  const std::size_t earlier = named.size();
  const bool had_name = !name().empty();
  NeuralVariable output = combine(inputs);
  if (name().empty()) return output;

  // A layer without a name takes one with its first parameter, and may have named values before that.
  for (std::size_t i = earlier; !had_name && i < named.size(); ++i) {
    if (!named[i].name.starts_with(name() + '.')) named[i].name.insert(0, name() + '.');
  }
  // A part that runs in a cell's step gives only a term of an equation, and is not offered.
  if (output.defined() && current_scope(graph) == root_scope(graph)) {
    const LayerState* parent = state_->parent;
    named.push_back({name(), parent != nullptr ? parent->suffix() : "", root_scope(graph), output, /*is_output=*/true});
  }
  return output;
}

Expr Layer::compute_tensor(const Expr& /*x*/) {
  fail(LayerState::of(*this).described(), " must override compute_tensor, compute or combine");
}

Expr Layer::compute_test_tensor(const Expr& x) {
  const LayerState::ActiveCall& call = LayerState::of(*this).call();
  return x.is(call.train_input) ? call.train_output : compute_tensor(x);
}

NeuralVariable Layer::compute(const NeuralVariable& x) {
  LayerValues& given = LayerValues::of(x.graph());
  const std::ptrdiff_t named_before = std::ssize(given.named);
  const Expr train = compute_tensor(x.train());
  LayerState::ActiveCall& call = LayerState::of(*this).calls.back();
  call.train_input = x.train();
  call.train_output = train;

  // Penalties come from the training computation, and named values from the test computation.
  const std::ptrdiff_t named_in_training = std::ssize(given.named);
  const std::size_t penalties = given.penalties.size();
  const Expr test = compute_test_tensor(x.test());
  given.penalties.resize(penalties);
  if (!test.is(train)) given.named.erase(given.named.begin() + named_before, given.named.begin() + named_in_training);
  return detail::derived_from({x}, train, test);
}

NeuralVariable Layer::combine(const std::vector<NeuralVariable>& inputs) {
  if (inputs.size() != 1) {
    fail(LayerState::of(*this).described(), " takes one input, not ", inputs.size(), "; concatenate them first");
  }
  return compute(clear_padding(inputs[0]));
}

std::string Layer::name() const { return LayerState::of(*this).path(); }

void Layer::set_name(const std::string& name) {
  LayerState& state = LayerState::of(*this);
  state.require_unused("set_name");
  state.name = name;
}

std::vector<Parameter> Layer::parameters() const {
  std::vector<Parameter> result;
  for (const LayerState::Owned& owned : LayerState::of(*this).variables) {
    result.push_back({owned.variable, !owned.statistic && !owned.owner->is_frozen()});
  }
  return result;
}

void Layer::load(const std::map<std::string, Tensor>& weights) {
  const LayerState& state = LayerState::of(*this);
  if (state.variables.empty()) fail(state.described(), " has no parameters to load; they are made at its first use");
  std::vector<std::string> names;
  for (const LayerState::Owned& owned : state.variables) {
    const std::string& own = names.emplace_back(owned.variable.name().substr(state.path().size() + 1));
    const auto found = weights.find(own);
    if (found == weights.end()) fail<InputError>("the weights for ", state.described(), " lack ", in_quotes(own));
    if (found->second.shape() != owned.variable.value().shape()) {
      fail<InputError>(owned.variable.name(), " is ", owned.variable.value().shape(), ", but the weights have ",
                       found->second.shape());
    }
  }
  for (const auto& [given, value] : weights) {
    if (std::ranges::find(names, given) != names.end()) continue;
    fail<InputError>(state.described(), " has no parameter ", in_quotes(given), "; ", suggestion(given, names));
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Variable& variable = state.variables[i].variable;
    variable.set(weights.at(names[i]).cast(variable.value().dtype()));
  }
}

void Layer::freeze() { LayerState::of(*this).frozen = true; }

void Layer::set_initializers(Initializers initializers) {
  LayerState& state = LayerState::of(*this);
  state.require_unused("set_initializers");
  state.initializers = std::move(initializers);
}

void Layer::carry_state() { LayerState::of(*this).carries_state = true; }

void Layer::set_dtype(DType dtype) {
  LayerState& state = LayerState::of(*this);
  state.require_unused("set_dtype");
  if (!is_floating(dtype)) fail("set_dtype: parameters are float32 or float64, not ", dtype);
  state.dtype = dtype;
}

Layer& Layer::add(const std::string& name, std::unique_ptr<Layer> part) {
  LayerState& state = LayerState::of(*this);
  if (name.empty() || !part) fail(state.described(), ": a part needs a name and a layer");
  for (const std::unique_ptr<Layer>& other : state.parts) {
    if (LayerState::of(*other).name == name) fail(state.described(), " has two parts named ", in_quotes(name));
  }
  part->set_name(name);
  LayerState::of(*part).parent = &state;
  return *state.parts.emplace_back(std::move(part));
}

Expr Layer::parameter(const std::string& name, const Sizes& shape, const Initializer& initializer) {
  return LayerState::of(*this).variable(name, shape, initializer, false).stored();
}

Expr Layer::weight(const std::string& name, const Sizes& shape, const Initializer& usual) {
  const Initializer chosen = initializers().weights;
  return parameter(name, shape, chosen ? chosen : usual);
}

Expr Layer::bias(const std::string& name, const Sizes& shape, const Initializer& usual) {
  const Initializer chosen = initializers().biases;
  return parameter(name, shape, chosen ? chosen : usual);
}

Variable Layer::statistic(const std::string& name, const Sizes& shape, const Initializer& initializer) {
  return LayerState::of(*this).variable(name, shape, initializer, true);
}

Layer::Carried Layer::carried(const std::string& name, const Shape& shape) {
  LayerState& state = LayerState::of(*this);
  const std::string full = state.full_name("carried_" + name);
  Graph& graph = state.call().graph;
  // Each use of a shared layer has its own state.
  int use = 1;
  while (graph.find_variable(numbered(full, use) + ".test")) ++use;
  return {graph.carried_state(numbered(full, use) + ".training", state.call().dtype, shape),
          graph.carried_state(numbered(full, use) + ".test", state.call().dtype, shape)};
}

void Layer::set_scope(const std::string& suffix) { LayerState::of(*this).scope = suffix; }

void Layer::set_usual_initializer(Initializer initializer) {
  LayerState::of(*this).usual_initializer = std::move(initializer);
}

Initializers Layer::initializers() const {
  const LayerState& state = LayerState::of(*this);
  const Initializer usual = state.inherited([](const LayerState& layer) { return layer.usual_initializer; });
  const auto nearest = [&](Initializer Initializers::* role) {
    return state.inherited([&](const LayerState& layer) { return layer.initializers.*role; });
  };
  Initializers chosen{nearest(&Initializers::weights), nearest(&Initializers::biases),
                      nearest(&Initializers::recurrent_weights)};
  if (!chosen.weights) chosen.weights = usual;
  if (!chosen.biases) chosen.biases = usual;
  return chosen;
}

const Options& Layer::options() const { return LayerState::of(*this).options; }

DType Layer::dtype() const { return LayerState::of(*this).call().dtype; }

bool Layer::frozen() const { return LayerState::of(*this).is_frozen(); }

bool Layer::carries_state() const {
  return LayerState::of(*this).inherited([](const LayerState& layer) { return layer.carries_state; });
}

}  // namespace gyre
