#include <cmath>
#include <unordered_map>

#include "core/graph/dim_terms.hpp"
#include "core/graph/gradient_rule_remover.hpp"
#include "core/graph/op.hpp"
#include "model/file/graph_json.hpp"

namespace gyre {
namespace {

Json tensor_to_json(const Tensor& tensor) {
  Json values = Json::array();
  if (is_floating(tensor.dtype())) {
    for (const double value : tensor.to_vector<double>()) {
      const bool json_keeps_it = std::isfinite(value) && (value != 0 || !std::signbit(value));
      values.push_back(json_keeps_it ? Json(value)
                                     : Json(std::isnan(value) ? "nan"
                                            : value == 0      ? "-0"
                                            : value > 0       ? "inf"
                                                              : "-inf"));
    }
  } else {
    values = tensor.to_vector<std::int64_t>();
  }
  return {{"dtype", to_string(tensor.dtype())}, {"shape", tensor.shape()}, {"values", values}};
}

class Writer {
 public:
  Json nodes(std::span<Node* const> all) {
    Json list = Json::array();
    for (const Node* node : all) {
      Json json = {{"op", node->op->name}};
      if (!node->layer.empty()) json["layer"] = node->layer;
      if (node->op == &op::loop) {
        add_loop(loop_of(*node), json);
      } else {
        add_operands_and_attributes(*node, json);
      }
      for (const Expr& output : node->outputs()) define(output);
      list.push_back(std::move(json));
    }
    return list;
  }

  Json values(const std::vector<Expr>& all) const {
    Json list = Json::array();
    for (const Expr& x : all) list.push_back(numbers_.at(x));
    return list;
  }

 private:
  void define(const Expr& x) { numbers_.emplace(x, std::ssize(numbers_)); }

  Json dim(const Dim& size) const {
    if (size.is_constant()) return size.value();
    Json terms = Json::array();
    for (const DimTerms::Term& term : DimTerms::of(size))
      terms.push_back({{"factor", term.factor}, {"atoms", values(term.atoms)}});
    return {{"constant", DimTerms::constant_of(size)}, {"terms", terms}};
  }

  void add_operands_and_attributes(const Node& node, Json& json) const {
    const Attributes& attributes = node.attributes;
    if (!node.operands.empty()) json["operands"] = values(node.operands);
    if (!attributes.ints.empty()) json["ints"] = attributes.ints;
    for (const Dim& size : attributes.dims) json["dims"].push_back(dim(size));
    if (attributes.dtype != float32) json["dtype"] = to_string(attributes.dtype);
    if (!attributes.text.empty()) json["text"] = attributes.text;
    if (node.op == &op::variable) json["text"] = attributes.variable.name();
    if (node.op == &op::constant) json["tensor"] = tensor_to_json(attributes.tensor);
  }

  void add_loop(const Loop& loop, Json& json) {
    json["name"] = loop.name;
    json["reverse"] = loop.reverse;
    json["recompute"] = loop.recompute;
    json["branch"] = loop.branch;
    json["active"] = loop.active.defined();
    if (loop.steps) json["steps"] = dim(*loop.steps);
    if (loop.lengths.defined()) json["lengths"] = numbers_.at(loop.lengths);

    define(loop.scope->index);
    if (loop.active.defined()) define(loop.active);
    for (const Loop::Carry& carry : loop.carries) define(carry.parameter);
    for (const Loop::Sequence& sequence : loop.sequences) define(sequence.parameter);
    json["body"] = nodes(loop.nodes);

    for (const char* group : {"carries", "sequences", "outputs"}) json[group] = Json::array();
    for (const Loop::Carry& carry : loop.carries) {
      json["carries"].push_back(
          {{"initial", numbers_.at(carry.initial)}, {"next", numbers_.at(carry.next)}, {"per_row", carry.per_row}});
    }
    for (const Loop::Sequence& sequence : loop.sequences) {
      json["sequences"].push_back({{"source", numbers_.at(sequence.source)}, {"per_row", sequence.per_row}});
    }
    for (const Loop::Output& output : loop.outputs) {
      json["outputs"].push_back({{"value", numbers_.at(output.value)}, {"per_row", output.per_row}});
    }
    if (loop.stops()) {
      json["enter"] = numbers_.at(loop.enter);
      json["proceed"] = numbers_.at(loop.proceed);
    }
  }

  std::unordered_map<Expr, std::int64_t> numbers_;
};

}  // namespace

Json graph_to_json(const std::vector<Expr>& results) {
  if (results.empty()) return {{"nodes", Json::array()}, {"results", Json::array()}};
  Graph stripped;
  const std::vector<Expr> copies = GradientRuleRemover(stripped).run(results, root_scope(results.at(0).graph()));
  Writer writer;
  Json json = Json::object();
  json["nodes"] = writer.nodes(nodes_needed(copies, root_scope(stripped)));
  json["results"] = writer.values(copies);
  return json;
}

}  // namespace gyre
