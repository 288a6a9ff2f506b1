#include "train/pretrained.hpp"

#include <algorithm>
#include <filesystem>
#include <unordered_map>
#include <unordered_set>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "core/graph/rewrite.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/grad.hpp"
#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"
#include "layers/network/file_layer.hpp"
#include "model/file/saved_model.hpp"

namespace gyre {
namespace {

Expr behind_layout(Expr x) {
  while (made_by(x, op::reshape) || made_by(x, op::cast) || made_by(x, op::broadcast) || made_by(x, op::check_shape))
    x = x.node()->operands[0];
  return x;
}

/// Whether `x` is one of the data's fields after its scaler.
bool is_scaled_field(Expr x) {
  bool is_scaled = false;
  for (x = behind_layout(x); made_by(x, op::subtract) || made_by(x, op::divide) || made_by(x, op::multiply);
       x = behind_layout(x.node()->operands[0])) {
    is_scaled = made_by(behind_layout(x.node()->operands[1]), op::constant);
    if (!is_scaled) break;
  }
  return is_scaled && made_by(x, op::input);
}

/// Adds the values that some node other than a `stop_gradient` reads.
void collect_differentiated(std::span<Node* const> nodes, std::unordered_set<Expr>& found) {
  for (const Node* node : nodes) {
    if (node->op == &op::stop_gradient) continue;
    const std::size_t invariants = node->op == &op::loop ? loop_of(*node).invariants.size() : 0;
    found.insert(node->operands.begin(), node->operands.end() - static_cast<std::ptrdiff_t>(invariants));
    if (node->op == &op::loop) collect_differentiated(loop_of(*node).nodes, found);
  }
}

/// A model that was not trained through its magnitudes, such as those of a spectrum, guards none against silence or
/// padding. As for `abs`, the gradient at 0 is 0, where the formula would give NaN.
Expr sqrt_with_finite_gradient(const Expr& x) {
  using Values = std::vector<Expr>;
  const auto gradient = [](const Values& /*inputs*/, const Values& roots, const Values& gradients) {
    return Values{select(roots[0] == 0, 0, gradients[0] / (roots[0] + roots[0]))};
  };
  return custom_gradient({x}, [](const Values& inputs) { return Values{sqrt(inputs[0])}; }, gradient)[0];
}

/// Copies a model's graph as the work of one layer.
class PretrainedCopier : public Rewriter {
 public:
  PretrainedCopier(Graph& graph, std::string layer) : Rewriter(graph), layer_(std::move(layer)) {}

  /// Lengths that are all the steps. Masks and loops leave them out, so that the copy is still seen to be causal.
  std::unordered_set<Expr> full_lengths;

  bool is_full(const Expr& lengths) const {
    return !lengths.defined() || full_lengths.contains(behind_layout(lengths));
  }

 private:
  std::vector<Expr> visit(const Node& node) override {
    const LayerLabel label(target(), layer_);
    if (node.op == &op::sqrt) return {sqrt_with_finite_gradient((*this)(node.operands[0]))};
    if (node.op == &op::less && is_full(node.operands[1]) && made_by(behind_layout(node.operands[0]), op::iota))
      return {target().full(boolean, (*this)(node.types[0]).shape, 1)};
    if (node.op != &op::loop || !loop_of(node).lengths.defined() || !is_full(loop_of(node).lengths)) return copy(node);
    Loop loop = loop_of(node);
    OpenScope scope(target(), loop.name);
    if (loop.active.defined()) bind(loop.active, target().full(boolean, (*this)(loop.lengths).shape(), 1));
    loop.lengths = loop.active = Expr();
    Loop fresh = start_body(loop, scope);
    finish_body(loop, fresh);
    scope.close();
    return make_loop(target(), std::move(fresh)).outputs();
  }

  std::string layer_;
};

class Pretrained final : public FileLayer {
 public:
  explicit Pretrained(const Options& options)
      : FileLayer(options),
        file_(options.required<std::string>("file", "A model file, as from `gyre import`, or a run folder.")),
        output_(options.optional<std::string>("output", "Which of the model's outputs; needed if it has several.")),
        undo_(options.get("undo", "none", "The model's last function, to turn its probabilities back into logits.",
                          one_of({"none", "sigmoid", "softmax"}))) {}

  void open(const std::string& folder) override {
    try {
      model_ = load_model((std::filesystem::path(folder) / file_).string());
    } catch (const Error& error) {
      options().fail("file", message(error.what(), file_.ends_with(".onnx") || file_.ends_with(".nam")
                                                       ? "; make a model file of it with `gyre import`"
                                                       : ""));
    }
    if (model_.decoder) options().fail("file", "a model with a decoder cannot be a layer");
    if (model_.outputs.empty())
      options().fail("file", "the model has no steps or batch; import it again with --shape or --state");
    std::vector<std::string> names;
    for (const SavedModel::Output& output : model_.outputs) names.push_back(output.name);
    if (!output_ && names.size() > 1) options().fail("output", "the model has several; " + suggestion("", names));
    position_ = output_ ? static_cast<std::size_t>(std::ranges::find(names, *output_) - names.begin()) : 0;
    if (position_ == names.size())
      options().fail("output", message("the model has no ", in_quotes(*output_), "; ", suggestion(*output_, names)));
  }

  void set_labels(std::vector<const Field*> fields) override { labels_ = std::move(fields); }

  bool causal() const override {
    const auto is_float = [](const Update& state) { return state.value.dtype() == float32; };
    return model_.causal && std::ranges::all_of(model_.state, is_float);
  }

 private:
  bool takes_labels() const override { return true; }

  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override {
    if (!model_.graph) open({});
    const std::vector<Field>& fields = model_.signature.inputs;
    if (inputs.size() != fields.size()) {
      std::string names;
      for (const Field& field : fields) names += (names.empty() ? "" : ", ") + in_quotes(field.name);
      fail("the model takes ", names, "; list one for each in \"inputs\", in this order");
    }
    labels_.resize(inputs.size());
    PretrainedCopier train(inputs[0].graph(), name());
    PretrainedCopier test(inputs[0].graph(), name());
    // The lengths of rows that the model knows nothing of, so that it runs on through their padding.
    std::vector<NeuralVariable> padded;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const NeuralVariable x = clear_padding(inputs[i]);
      if (is_scaled_field(inputs[i].train()))
        fail(R"(the model takes its input in the data's own units; set "scale": "none" in the data)");
      bind_input(train, i, x.train(), x.lengths());
      bind_input(test, i, x.test(), x.lengths());
      if (x.lengths().defined() && !fields[i].ragged) padded.push_back(x);
    }
    bind_weights(train, test);

    std::vector<Carried> kept;
    for (const Update& state : model_.state) {
      const Expr stored = state.variable.stored();
      const Shape shape = copied_shape(train, stored);
      const bool keeps = carries_state() && causal();
      if (keeps) kept.push_back(carried(message("state_", kept.size()), shape));
      const NeuralVariable value =
          keeps ? kept.back().value() : NeuralVariable(train.target().zeros(stored.dtype(), shape));
      train.bind(stored, value.train());
      test.bind(stored, value.test());
    }

    const bool differs = !kept.empty() || detail::any_sides_differ(inputs);
    const auto copied = [&](const Expr& x) {
      const Expr first = copy_of(train, x);
      return NeuralVariable(first, differs ? copy_of(test, x) : first);
    };
    for (std::size_t i = 0; i < kept.size(); ++i)
      kept[i].hand_on(without_padding(copied(model_.state[i].value), padded));
    const SavedModel::Output& output = model_.outputs[position_];
    const NeuralVariable y = lift([&](const Expr& side) { return finished(side, output); }, copied(output.value));
    if (!padded.empty() && output.per_step && model_.causal) return y.with_lengths(padded[0].lengths());
    const bool has_lengths = output.per_step && !train.is_full(output.lengths);
    return without_padding(y, padded).with_lengths(has_lengths ? copy_of(train, output.lengths) : Expr());
  }

  Expr copy_of(PretrainedCopier& copier, const Expr& x) const {
    return copier.run({&x, 1}, root_scope(*model_.graph))[0];
  }

  Shape copied_shape(PretrainedCopier& copier, const Expr& leaf) const {
    for (const Expr& size : leaf.node()->sizes) copy_of(copier, size);
    return copier(type_of(leaf)).shape;
  }

  void bind_input(PretrainedCopier& copier, std::size_t index, Expr x, const Expr& lengths) const {
    const Field& field = model_.signature.inputs[index];
    const Expr placeholder = placeholder_named(model_.inputs, field.name);
    const int leading = field.per_step() ? 2 : 1;
    if (x.rank() < leading || element_count({x.shape().begin() + leading, x.shape().end()}) !=
                                  element_count({field.shape.begin(), field.shape.end()})) {
      fail("the model's input ", in_quotes(field.name), " is ", placeholder, ", but the layer is given ", x);
    }
    if (field.is_label() != is_integer(x.dtype()))
      fail("the model's input ", in_quotes(field.name), " takes ", field.is_label() ? "labels" : "numbers", ", not ",
           x);
    if (field.is_label() && labels_[index] != nullptr) x = in_model_labels(x, *labels_[index], field);
    Graph& graph = x.graph();
    Shape shape(x.shape().begin(), x.shape().begin() + leading);
    for (int axis = 0; axis < leading; ++axis) {
      std::vector<Expr> atoms;
      collect_atoms(placeholder.shape(axis), atoms);
      if (!copier.is_bound(atoms.at(0))) copier.bind(atoms[0], graph.value_of(x.shape(axis)));
    }
    shape.insert(shape.end(), field.shape.begin(), field.shape.end());
    copier.bind(placeholder, require_shape(cast(reshape(x, shape), placeholder.dtype()),
                                           copied_shape(copier, placeholder), "the input " + in_quotes(field.name)));
    if (!field.ragged) return;
    const Expr own = placeholder_named(model_.inputs, field.lengths_name());
    if (copier.is_bound(own)) return;
    if (!lengths.defined()) copier.full_lengths.insert(own);
    copier.bind(own, cast(lengths.defined() ? lengths : broadcast_to(graph.value_of(x.shape(0)), {x.shape(1)}), int32));
  }

  /// From positions among the data's labels to those among the model's.
  static Expr in_model_labels(const Expr& x, const Field& data, const Field& model) {
    if (data.labels == model.labels) return x;
    std::unordered_map<std::string_view, std::int32_t> known;
    for (const std::string& label : model.labels) known.emplace(label, known.size());
    std::vector<std::int32_t> positions;
    for (const std::string& label : data.labels) {
      const auto found = known.find(known.contains(label) ? std::string_view(label) : "<unk>");
      if (found == known.end()) fail("the model does not know the data's label ", in_quotes(label));
      positions.push_back(found->second);
    }
    return gather(x.graph().constant(Tensor::of(positions)), x);
  }

  void bind_weights(PretrainedCopier& train, PretrainedCopier& test) {
    std::vector<Expr> results{model_.outputs[position_].value};
    for (const Update& state : model_.state) results.push_back(state.value);
    std::unordered_set<Expr> differentiated;
    collect_differentiated(nodes_needed(results, root_scope(*model_.graph)), differentiated);
    for (const Variable& weight : model_.weights) {
      Tensor value = weight.value();
      const std::string& own = weight.name();
      const Initializer saved = [&](const Sizes& /*shape*/, std::uint64_t /*seed*/) { return value; };
      const bool is_fixed =
          !differentiated.contains(weight.stored()) || own.ends_with("running_mean") || own.ends_with("running_var");
      const Expr bound = !is_floating(value.dtype()) ? train.target().constant(value)
                         : is_fixed                  ? statistic(own, value.shape(), saved).stored()
                                                     : parameter(own, value.shape(), saved);
      for (PretrainedCopier* copier : {&train, &test}) copier->bind(weight.stored(), cast(bound, value.dtype()));
    }
  }

  Expr finished(const Expr& value, const SavedModel::Output& output) const {
    const Expr y = cast(value.rank() > (output.per_step ? 2 : 1) ? value : expand_dims(value, -1), dtype());
    if (undo_ == "none") return y;
    // The small numbers keep a probability that was rounded to 0 or 1 finite, with a gradient.
    return undo_ == "softmax" ? log(y + 1e-30) : log(y + 1e-30) - log(1 - y + 1e-7);
  }

  /// `x`, which fails at run time if any of `inputs` has padding.
  NeuralVariable without_padding(NeuralVariable x, const std::vector<NeuralVariable>& inputs) const {
    for (const NeuralVariable& input : inputs) {
      const Expr padding = x.graph().value_of(input.train().shape(0)) - cast(input.lengths(), int64);
      const std::string what = message("the layer ", in_quotes(name()),
                                       " needs rows of one length, or a batch_size of 1: the padding of a row");
      x = x + cast(sum(check_index(padding, 1, what)), x.dtype());
    }
    return x;
  }

  std::string file_;
  std::optional<std::string> output_;
  std::string undo_;
  SavedModel model_;
  std::size_t position_ = 0;
  std::vector<const Field*> labels_;
};

}  // namespace

std::unique_ptr<Layer> make_pretrained_layer(const Options& options) { return std::make_unique<Pretrained>(options); }

}  // namespace gyre
