// Each matrix of an int8 product becomes a whole tensor of the file, whatever slices or formulas of weights it was. A
// weight that then has no other use is dropped, and if the matrix is just that weight, it takes over the name.
#include "model/int8/quantize.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/ops/int8.hpp"
#include "model/file/graph_json.hpp"
#include "model/int8/int8_rewriter.hpp"

namespace gyre {
namespace {

using WeightNames = std::set<std::string>;

void add_variables_read(const Json& nodes, WeightNames& names) {
  for (const Json& node : nodes.items()) {
    if (node.at("op").as_string() == op::variable.name) names.insert(node.at("text").as_string());
    if (const Json* body = node.find("body")) add_variables_read(*body, names);
  }
}

/// The value of a formula of weights, which may stand in a loop's body.
Tensor value_of_weights(const Expr& x) {
  Graph graph;
  std::unordered_map<Expr, Expr> copies;
  for (const Node* node : nodes_behind(x)) {
    std::vector<Expr> operands;
    for (const Expr& operand : node->operands) operands.push_back(copies.at(operand));
    copies[node->output()] = node->op == &op::variable
                                 ? graph.constant(node->attributes.variable.value())
                                 : make_node(graph, *node->op, std::move(operands), node->attributes).output();
  }
  return evaluate({&copies.at(x), 1}, {})[0];
}

/// One pass over all the graphs of a file.
class FileQuantizer {
 public:
  /// `replaced` are the weights that nothing will read in float32.
  FileQuantizer(const TensorFile& model, const LayerChoice& is_chosen, WeightNames replaced)
      : model_(model), is_chosen_(is_chosen), replaced_(std::move(replaced)), result_{.file = model} {
    for (auto& [key, text] : result_.file.metadata) {
      const bool is_graph = key == "graph" || key == "float64_graph";
      if (!is_graph && key != "shown" && key != "float64_shown" && key != "named_call") continue;
      Json json = text.empty() ? Json() : model.json_at(key);
      if (!is_graph && json.find("graph") == nullptr) continue;
      rewrite(is_graph ? json : json["graph"]);
      text = json.dump();
    }
  }

  WeightNames unread_weights() const {
    WeightNames names;
    for (const std::string& name : read_before_) {
      if (model_.tensors.contains(name) && !read_after_.contains(name)) names.insert(name);
    }
    return names;
  }

  QuantizedFile finish() && {
    TensorFile& file = result_.file;
    for (const std::string& name : replaced_) file.tensors.erase(name);
    for (const auto& [source, name, value] : rounded_) {
      file.tensors[name] = value;
      file.int8_tensors.insert(name);
    }
    for (const char* key : {"roles", "float64_roles"}) {
      if (!file.metadata.contains(key)) continue;
      Json roles = file.json_at(key);
      const Json aliases = roles.at("aliases");
      for (const std::string& alias : aliases.keys()) {
        if (!file.tensors.contains(aliases.at(alias).as_string())) roles["aliases"].erase(alias);
      }
      file.metadata[key] = roles.dump();
    }
    if (!rounded_.empty()) file.metadata[model_version_key] = std::to_string(int8_model_version);
    return std::move(result_);
  }

 private:
  struct Rounded {
    std::string source;
    std::string name;
    Tensor value;
  };

  class GraphQuantizer : public Int8Rewriter {
   public:
    GraphQuantizer(Graph& graph, FileQuantizer& file) : Int8Rewriter(graph), file_(file) {}

   private:
    bool accepts(const Node& node) override { return file_.accepts(node.layer); }
    Expr prepared(const Expr& weights) override {
      const Rounded& rounded = file_.rounded(weights);
      const ReopenedScope root(target(), root_scope(target()));
      Variable& variable = made_[rounded.name];
      if (!variable.defined()) variable = target().variable(rounded.name, rounded.value);
      return variable.stored();
    }
    Expr look_up(const Expr& table, const Expr& indices) override {
      return apply(op::gather, {prepared(table), indices}, {.ints = {0}, .text = std::string(int8_mark)});
    }

    FileQuantizer& file_;
    std::map<std::string, Variable> made_;
  };

  /// In the graph, a weight that is replaced steps aside for its rounded form under this prefix.
  static constexpr std::string_view old_prefix = "float32:";

  void rewrite(Json& json) {
    Graph graph;
    std::map<std::string, Expr> inputs;
    const auto find_leaf = [&](const Op& op, const std::string& name, const Type& type) {
      if (&op == &op::input) {
        if (!inputs.contains(name))
          inputs[name] = graph.input(name, type.dtype, {type.shape.begin(), type.shape.end()});
        return inputs.at(name);
      }
      const std::string own = replaced_.contains(name) ? message(old_prefix, name) : name;
      if (const std::optional<Variable> known = graph.find_variable(own)) return known->stored();
      return (model_.tensors.contains(name) ? graph.variable(own, model_.tensors.at(name))
                                            : graph.carried_state(own, type.dtype, type.shape))
          .stored();
    };
    add_variables_read(json.at("nodes"), read_before_);
    json = graph_to_json(GraphQuantizer(graph, *this).rewritten(graph_from_json(json, graph, find_leaf)));
    add_variables_read(json.at("nodes"), read_after_);
  }

  bool accepts(std::string_view layer) {
    const bool is_skipped = !is_chosen_(layer);
    std::vector<std::string>& list = is_skipped ? result_.left_out : result_.layers;
    if (std::ranges::count(list, layer) == 0) list.emplace_back(layer);
    return !is_skipped;
  }

  const Rounded& rounded(const Expr& weights) {
    const std::vector<const Node*> nodes = nodes_behind(weights);
    const Node* largest = std::ranges::max(nodes, {}, [](const Node* node) {
      return node->op == &op::variable ? node->attributes.variable.value().size() : -1;
    });
    std::string source = largest->attributes.variable.name();
    if (!model_.tensors.contains(source)) source.erase(0, old_prefix.size());

    const Tensor exact = value_of_weights(weights);
    const Tensor value = dequantize_lines(quantize_lines(exact), exact.shape());
    if (!std::ranges::all_of(value.values<float>(), [](float x) { return std::isfinite(x); }))
      fail<InputError>("the weight ", in_quotes(source),
                       " is not finite; train again, or leave its layer out with --skip");
    for (const Rounded& known : rounded_) {
      if (known.source == source && known.value.shape() == value.shape() &&
          std::ranges::equal(known.value.bytes(), value.bytes()))
        return known;
    }
    if (nodes.size() == 1 && replaced_.contains(source)) return rounded_.emplace_back(Rounded{source, source, value});
    std::string name;
    for (int part = 0;
         name.empty() || model_.tensors.contains(name) || std::ranges::count(rounded_, name, &Rounded::name) > 0;
         ++part)
      name = message(source, ':', part);
    return rounded_.emplace_back(Rounded{source, name, value});
  }

  const TensorFile& model_;
  const LayerChoice& is_chosen_;
  WeightNames replaced_;
  QuantizedFile result_;
  std::vector<Rounded> rounded_;
  WeightNames read_before_;
  WeightNames read_after_;
};

}  // namespace

QuantizedFile quantize_model(const TensorFile& model, const LayerChoice& is_chosen) {
  // The first pass finds out which names become free.
  WeightNames replaced = FileQuantizer(model, is_chosen, {}).unread_weights();
  return FileQuantizer(model, is_chosen, std::move(replaced)).finish();
}

SavedModel with_int8_rounding(SavedModel model) {
  Int8Rewriter rewriter(*model.graph);
  const auto rewrite = [&](Expr& x) { x = x.defined() ? rewriter.rewritten(x) : x; };
  for (SavedModel::Output& output : model.outputs) {
    rewrite(output.value);
    rewrite(output.lengths);
  }
  for (SavedModel::Measure& measure : model.measures) rewrite(measure.value);
  for (Update& update : model.state) rewrite(update.value);
  if (!model.decoder) return model;
  for (std::vector<DecoderGraph::Part>* parts : {&model.decoder->memory, &model.decoder->state}) {
    for (DecoderGraph::Part& part : *parts) {
      rewrite(part.first);
      rewrite(part.next);
    }
  }
  rewrite(model.decoder->log_probabilities);
  rewrite(model.decoder->alignment);
  return model;
}

std::int64_t stored_bytes(const TensorFile& file) {
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : file.tensors) {
    bytes += file.int8_tensors.contains(name) ? tensor.size() + 4 * tensor.size() / tensor.shape().back()
                                              : std::ssize(tensor.bytes());
  }
  return bytes;
}

}  // namespace gyre
