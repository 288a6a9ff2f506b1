#include "exchange/onnx_import/signature_forms.hpp"

#include <algorithm>
#include <cctype>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "core/messages/suggest.hpp"
#include "exchange/onnx_import/batch_axis.hpp"
#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/call.hpp"

namespace gyre::onnx_import {
namespace {

/// A signature's fields are float32, and must be whole numbers to stand for integers.
Expr as_port_type(const Expr& field, const Port& port) {
  if (is_floating(port.dtype)) return cast(field, port.dtype);
  const Expr whole = cast(field, int64);
  const Expr is_fraction = cast(cast(whole, float32) != field, int64);
  const std::string what = message("the input ", in_quotes(port.name), " takes whole numbers: a fraction");
  return cast(whole + check_index(is_fraction, 1, what), port.dtype);
}

/// The names of the free axes that a size depends on.
std::set<std::string> symbols_in(const Dim& size) {
  std::vector<Expr> atoms;
  collect_atoms(size, atoms);
  std::set<std::string> names;
  for (std::size_t next = 0; next < atoms.size(); ++next) {
    const Node& node = *atoms[next].node();
    if (node.op == &op::symbol) names.insert(node.attributes.text);
    for (const Dim& part : node.attributes.dims) collect_atoms(part, atoms);
  }
  return names;
}

bool holds_word(std::string name, std::initializer_list<const char*> words) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(words, [&](const char* word) { return name.find(word) != std::string::npos; });
}

/// Where a value has its steps and its batch.
struct Layout {
  std::optional<int> steps;
  std::optional<int> batch;

  /// The steps, the batch, and then the other axes.
  std::vector<int> order(int rank) const {
    std::vector<int> axes = axis_range(0, rank);
    std::ranges::stable_sort(axes, {}, [&](int axis) { return axis == steps ? 0 : axis == batch ? 1 : 2; });
    return axes;
  }

  Sizes other_sizes(const Expr& x) const {
    Sizes sizes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != steps && axis != batch) sizes.push_back(x.shape(axis).value());
    }
    return sizes;
  }

  /// Takes the first axis of 1 for the batch, as in a file that was exported for one example.
  void find_single_row(const Expr& x) {
    for (int axis = 0; !batch && axis < x.rank() - 1; ++axis) {
      if (axis != steps && x.shape(axis) == 1) batch = axis;
    }
    if (!batch && x.rank() == 2 && steps == 0 && x.shape(1) == 1 && !is_floating(x.dtype())) batch = 1;
  }
};

class SequenceForm {
 public:
  SequenceForm(Translator& translator, const std::vector<Port>& ports, const BuiltGraph& call, SavedModel& model)
      : translator_(translator), graph_(translator.graph), ports_(ports), model_(model), batch_(graph_.size("batch")) {
    for (const Translator::Recurrence& recurrence : call.recurrences) {
      if (step_names_.empty()) step_names_ = symbols_in(recurrence.steps);
      if (batch_names_.empty()) batch_names_ = symbols_in(recurrence.batch);
    }
    if (!call.recurrences.empty() && step_names_.empty()) fixed_steps_ = call.recurrences[0].steps;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (!ports[i].constant) layouts_[i] = free_layout(ports[i]);
    }
    if (layouts_.empty()) fail("it has no input");
    has_batch_ = std::ranges::all_of(layouts_, [](const auto& entry) { return entry.second.batch.has_value(); });
  }

  void build() {
    BuiltGraph built = build_graph(translator_, ports_, sizes_of_free_axes());
    const std::optional<std::size_t> lengths = lengths_port(built);
    if (lengths) layouts_.erase(*lengths);
    for (auto& [port, layout] : layouts_) add_field(ports_[port], built.inputs[port], layout);
    for (Field& field : model_.signature.inputs) field.ragged = lengths && field.steps == "steps";
    if (std::ranges::none_of(model_.signature.inputs, &Field::per_step)) fixed_steps_ = 0;
    model_.inputs = make_placeholders(graph_, model_.signature);
    std::vector<Expr> inputs;
    std::vector<Expr> fed;
    for (const auto& [port, layout] : layouts_) {
      inputs.push_back(built.inputs[port]);
      const Expr field = placeholder_named(model_.inputs, ports_[port].name);
      fed.push_back(in_file_order(as_port_type(field, ports_[port]), inputs.back(), layout));
    }
    if (lengths) {
      inputs.push_back(built.inputs[*lengths]);
      fed.push_back(cast(placeholder_named(model_.inputs, "lengths"), ports_[*lengths].dtype));
    }
    const std::vector<Expr> results = run_on(inputs, built.outputs, fed);
    for (std::size_t i = 0; i < results.size(); ++i)
      add_output(translator_.file.graph.outputs[i].name, built.outputs[i], results[i]);
    if (lengths) add_output_lengths(results);
    decide_causality(results);
  }

 private:
  Layout free_layout(const Port& port) const {
    Layout layout;
    std::vector<int> unknown;
    for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
      if (port.shape[axis].size) continue;
      const std::string& name = port.shape[axis].name;
      const bool is_steps =
          step_names_.contains(name) || (!batch_names_.contains(name) && !holds_word(name, {"batch"}) &&
                                         holds_word(name, {"step", "time", "seq", "frame"}));
      const bool is_batch = !is_steps && (batch_names_.contains(name) || holds_word(name, {"batch"}));
      std::optional<int>& role = is_steps ? layout.steps : layout.batch;
      if ((is_steps || is_batch) && !role) {
        role = axis;
      } else {
        unknown.push_back(axis);
      }
    }
    for (const int axis : unknown) {
      const bool is_batch = !layout.batch && (axis == 0 || (unknown.size() == 1 && !batch_names_.empty()));
      if (!is_batch && layout.steps)
        fail("the input ", in_quotes(port.name), " has a free axis beside the steps and the batch");
      (is_batch ? layout.batch : layout.steps) = axis;
    }
    return layout;
  }

  std::map<std::string, Dim> sizes_of_free_axes() {
    std::map<std::string, Dim> sizes;
    for (const auto& [port, layout] : layouts_) {
      if (layout.batch) sizes.try_emplace(ports_[port].shape[*layout.batch].name, has_batch_ ? batch_ : 1);
    }
    std::size_t count = 0;
    for (const auto& [port, layout] : layouts_) {
      if (!layout.steps || sizes.contains(ports_[port].shape[*layout.steps].name)) continue;
      sizes.emplace(ports_[port].shape[*layout.steps].name,
                    graph_.size(++count == 1 ? "steps" : message("steps_", count)));
    }
    return sizes;
  }

  /// The position of the output that has the lengths of another, as in Gyre's own files.
  std::optional<std::size_t> lengths_output(const std::string& name) const {
    const std::vector<Declaration>& outputs = translator_.file.graph.outputs;
    const auto found = std::ranges::find(outputs, name + "_lengths", &Declaration::name);
    return found == outputs.end() ? std::nullopt : std::optional<std::size_t>(found - outputs.begin());
  }

  /// An input "lengths" becomes the signature's own, so that rows may differ in length as for any model. But it stays
  /// an input like the others if the lengths of an output would be unknown.
  std::optional<std::size_t> lengths_port(const BuiltGraph& built) const {
    const auto found = std::ranges::find(ports_, "lengths", &Port::name);
    const auto port = static_cast<std::size_t>(found - ports_.begin());
    const Dim steps = graph_.size("steps");
    if (found == ports_.end() || found->constant || !is_integer(found->dtype) ||
        built.inputs[port].shape() != Shape{batch_} ||
        std::ranges::none_of(layouts_, [](const auto& entry) { return entry.second.steps.has_value(); })) {
      return std::nullopt;
    }
    for (std::size_t i = 0; i < built.outputs.size(); ++i) {
      const auto is_plain = [&](const Dim& size) { return size.is_constant() || size == batch_ || size == steps; };
      const std::optional<std::size_t> own = lengths_output(translator_.file.graph.outputs[i].name);
      if (own ? built.outputs[*own].shape() != Shape{batch_} : !std::ranges::all_of(built.outputs[i].shape(), is_plain))
        return std::nullopt;
    }
    return port;
  }

  void add_output_lengths(const std::vector<Expr>& results) {
    std::set<std::string> used;
    for (SavedModel::Output& output : model_.outputs) {
      if (!output.per_step) continue;
      const std::optional<std::size_t> own = lengths_output(output.name);
      output.lengths = own ? cast(results[*own], int32) : placeholder_named(model_.inputs, "lengths");
      used.insert(output.name + "_lengths");
    }
    std::erase_if(model_.outputs, [&](const SavedModel::Output& output) { return used.contains(output.name); });
  }

  /// Where a file has a fixed number of steps, the one axis of that size.
  void find_fixed_steps(const Expr& x, Layout& layout) const {
    if (layout.steps || fixed_steps_ == 0 || fixed_steps_ == 1 || x.rank() < 2) return;
    const Shape leading = part_of_shape(x, 0, is_floating(x.dtype()) ? x.rank() - 1 : x.rank());
    if (std::ranges::count(leading, fixed_steps_) == 1)
      layout.steps = static_cast<int>(std::ranges::find(leading, fixed_steps_) - leading.begin());
  }

  void add_field(const Port& port, const Expr& x, Layout& layout) {
    if (model_.signature.inputs.empty()) find_fixed_steps(x, layout);
    if (!has_batch_) layout.find_single_row(x);
    const Dim steps = layout.steps ? x.shape(*layout.steps) : 0;
    if (steps == batch_) fail("the input ", in_quotes(port.name), " has the batch twice");
    const std::string steps_name = !layout.steps ? "" : steps.is_constant() ? "steps" : to_string(steps);
    model_.signature.inputs.push_back({.name = port.name, .steps = steps_name, .shape = layout.other_sizes(x)});
    if (element_count(x.shape()) == 0) fail("the input ", in_quotes(port.name), " is empty");
  }

  /// From a field to the shape of `like`; without a batch in the file, to that of a row for each example.
  Expr in_file_order(Expr field, const Expr& like, const Layout& layout) const {
    if (layout.steps) {
      field = require_shape(field, joined({like.shape(*layout.steps)}, part_of_shape(field, 1, field.rank())),
                            "the file has a fixed number of steps: the input");
    }
    const std::vector<int> order = layout.order(like.rank());
    std::vector<int> back(order.size());
    Shape ordered;
    for (std::size_t i = 0; i < order.size(); ++i) {
      back[order[i]] = static_cast<int>(i) + (has_batch_ ? 0 : 1);
      ordered.push_back(like.shape(order[i]));
    }
    if (has_batch_) return transpose(field, back);
    back.insert(back.begin(), 0);
    return transpose(reshape(move_axis(field, layout.steps ? 1 : 0, 0), joined({batch_}, ordered)), back);
  }

  std::vector<Expr> run_on(const std::vector<Expr>& inputs, const std::vector<Expr>& outputs,
                           const std::vector<Expr>& fed) {
    if (has_batch_) {
      Rewriter copier(graph_);
      for (std::size_t i = 0; i < inputs.size(); ++i) copier.bind(inputs[i], fed[i]);
      return copier.run(outputs, root_scope(graph_));
    }
    return for_rows(inputs, outputs, fed);
  }

  /// `like` is the output as the file has it.
  void add_output(const std::string& name, const Expr& like, Expr value) {
    Layout layout;
    for (int axis = 0; axis < like.rank(); ++axis) {
      if (like.shape(axis).is_constant()) continue;
      std::optional<int>& role = like.shape(axis) == batch_ ? layout.batch : layout.steps;
      if (role) fail("the output ", in_quotes(name), " has a free axis beside the steps and the batch");
      role = axis;
    }
    if (has_batch_ && !layout.batch) fail("the output ", in_quotes(name), " has no row for each example");
    if (like.rank() > 2) find_fixed_steps(like, layout);
    std::vector<int> order = layout.order(like.rank());
    if (has_batch_) {
      value = transpose(value, order);
    } else {
      layout.find_single_row(like);
      order = layout.order(like.rank());
      for (int& axis : order) ++axis;
      order.insert(order.begin() + (layout.steps ? 1 : 0), 0);
      value = transpose(value, order);
      if (layout.batch) value = squeeze(value, layout.steps ? 2 : 1);
    }
    model_.outputs.push_back({.name = name, .value = cast(value, float32), .per_step = layout.steps.has_value()});
  }

  /// Only the loops of the root scope can go on from one chunk to the next, so none within them may take the steps.
  void decide_causality(const std::vector<Expr>& results) {
    std::vector<const Node*> loops;
    const auto add_loops = [&](const std::vector<Node*>& nodes) {
      std::ranges::copy_if(nodes, std::back_inserter(loops), [](const Node* node) { return node->op == &op::loop; });
    };
    add_loops(nodes_needed(results, root_scope(graph_)));
    model_.causal = fixed_steps_ == 0 && std::ranges::any_of(model_.signature.inputs, &Field::per_step);
    while (!loops.empty()) {
      const Node* node = loops.back();
      loops.pop_back();
      const Loop& loop = loop_of(*node);
      if (node->scope != root_scope(graph_) && loop.steps && !loop.steps->is_constant() && !loop.branch)
        model_.causal = false;
      add_loops(loop.nodes);
    }
    complete_stream_state(model_, /*has_weights=*/true);
    // Each node is labelled as a layer.
    constexpr std::string_view layer = "the layer";
    std::string& obstacle = model_.non_causal_layer;
    if (!model_.causal)
      obstacle = obstacle.starts_with(layer) ? "the node" + obstacle.substr(layer.size()) : "the ONNX graph";
  }

  Translator& translator_;
  Graph& graph_;
  const std::vector<Port>& ports_;
  SavedModel& model_;
  Dim batch_;
  std::set<std::string> step_names_;
  std::set<std::string> batch_names_;
  /// 0 unless the file's first recurrence has a fixed number of steps, and none has a free one.
  Dim fixed_steps_ = 0;
  /// By the position of each port that is no constant.
  std::map<std::size_t, Layout> layouts_;
  /// Whether the file's own batch is free. If not, it runs once for each example.
  bool has_batch_ = false;
};

}  // namespace

void add_stream_form(const FileGraph& file, const std::vector<Port>& ports, const BuiltGraph& call, SavedModel& model) {
  Graph& graph = *model.graph;
  const Dim batch = graph.size("batch");
  const auto flat_size = [](const Expr& x, const std::string& name) {
    const Dim size = element_count(x.shape());
    if (!size.is_constant() || size == 0)
      fail<InputError>("a stream needs a fixed size for each step, but ", in_quotes(name), " is ", x);
    return size.value();
  };
  std::vector<Expr> outputs = call.outputs;
  std::vector<std::size_t> signals;
  std::vector<std::size_t> states;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i].constant) (ports[i].next ? states : signals).push_back(i);
  }
  for (const std::size_t i : signals)
    model.signature.inputs.push_back({.name = ports[i].name, .shape = {flat_size(call.inputs[i], ports[i].name)}});
  for (const std::size_t i : states) {
    Expr& next = outputs[*ports[i].next];
    const Expr& state = call.inputs[i];
    const auto may_be_equal = [](const Dim& a, const Dim& b) { return a == b || !a.is_constant(); };
    if (next.dtype() != state.dtype() || !std::ranges::equal(next.shape(), state.shape(), may_be_equal)) {
      fail<InputError>("--state: the input ", in_quotes(ports[i].name), " is ", state, ", but the output ",
                       in_quotes(file.outputs[*ports[i].next].name), " is ", next);
    }
    next = require_shape(next, state.shape(), "the next state");
  }
  if (signals.empty()) fail<InputError>("--state: no input is left for the steps");
  model.inputs = make_placeholders(graph, model.signature);
  std::vector<Expr> sequences;
  for (const std::size_t i : signals) sequences.push_back(as_port_type(model.inputs[sequences.size()].value, ports[i]));
  for (const std::size_t i : states) {
    std::string name = "carried_" + ports[i].name;
    while (graph.find_variable(name)) name += '_';
    model.state.push_back(
        {graph.carried_state(name, ports[i].dtype, {batch, flat_size(call.inputs[i], ports[i].name)})});
  }

  LoopBuilder loop(graph, {.name = "steps", .steps = graph.size("steps")});
  std::vector<Expr> inputs;
  std::vector<Expr> rows;
  const auto feed = [&](std::size_t port, const Expr& flat) {
    inputs.push_back(call.inputs[port]);
    rows.push_back(reshape(flat, joined({batch}, call.inputs[port].shape())));
  };
  for (std::size_t i = 0; i < signals.size(); ++i) feed(signals[i], loop.add_sequence(sequences[i]));
  for (std::size_t i = 0; i < states.size(); ++i) feed(states[i], loop.add_carry(model.state[i].variable.stored()));
  std::vector<Expr> results = for_rows(inputs, outputs, rows);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = reshape(results[i], {batch, flat_size(outputs[i], file.outputs[i].name)});
    if (std::ranges::any_of(ports, [&](const Port& port) { return port.next == i; })) continue;
    loop.add_output(cast(results[i], float32));
    model.outputs.push_back({.name = file.outputs[i].name});
  }
  // A cell's only output may be its state.
  if (model.outputs.empty()) {
    loop.add_output(cast(results[0], float32));
    model.outputs.push_back({.name = file.outputs[0].name});
  }
  for (std::size_t i = 0; i < states.size(); ++i) loop.set_next(i, results[*ports[states[i]].next]);
  const LoopResults done = loop.finish();
  for (std::size_t i = 0; i < states.size(); ++i) model.state[i].value = done.finals[i];
  for (std::size_t i = 0; i < model.outputs.size(); ++i) model.outputs[i].value = done.stacks[i];
  model.causal = true;
}

void add_sequence_form(Translator& translator, const std::vector<Port>& ports, const BuiltGraph& call,
                       SavedModel& model) {
  SequenceForm(translator, ports, call, model).build();
}

}  // namespace gyre::onnx_import
