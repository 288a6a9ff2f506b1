#include "model/file/shown_graph.hpp"

#include <algorithm>

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "model/file/graph_json.hpp"

namespace gyre {
namespace {

bool fits_in_a_file(const Node& node) {
  if (node.op != &op::loop) return can_be_saved(*node.op) || node.op == &op::custom_gradient;
  return std::ranges::all_of(loop_of(node).nodes, [](const Node* inner) { return fits_in_a_file(*inner); });
}

std::vector<Expr> values_and_lengths(const std::vector<NamedValue>& values) {
  std::vector<Expr> results;
  for (const NamedValue& named : values) {
    results.push_back(named.value);
    if (named.lengths.defined()) results.push_back(named.lengths);
  }
  return results;
}

void check_shown(const NamedValue& named, const Dim& batch) {
  const int batch_axis = named.per_step ? 1 : 0;
  const bool has_rows =
      !type_of(named.value).array && named.value.rank() > batch_axis && named.value.shape(batch_axis) == batch;
  const Expr& lengths = named.lengths;
  if (!has_rows || (lengths.defined() && (!is_integer(lengths.dtype()) || lengths.shape() != Shape{batch})))
    fail("the value ", in_quotes(named.name), " has no row for each example");
}

}  // namespace

std::vector<NamedValue> showable_values(Graph& graph, const std::unordered_set<Expr>& leaves) {
  std::vector<NamedValue> values = named_values(graph, graph.size("batch"));
  std::unordered_set<const Node*> unfit;
  const auto is_unfit = [&](const Expr& x) { return unfit.contains(x.node()); };
  for (const Node* node : nodes_needed(values_and_lengths(values), root_scope(graph))) {
    const bool is_leaf = node->op == &op::input || node->op == &op::variable;
    if ((is_leaf ? !leaves.contains(node->output()) : !fits_in_a_file(*node)) ||
        std::ranges::any_of(node->operands, is_unfit) || std::ranges::any_of(node->sizes, is_unfit)) {
      unfit.insert(node);
    }
  }
  std::erase_if(values, [&](const NamedValue& named) { return is_unfit(named.value) || is_unfit(named.lengths); });
  return values;
}

std::string shown_to_json(const SavedModel& model) {
  std::unordered_set<Expr> leaves;
  for (const Placeholder& input : model.inputs) leaves.insert(input.value);
  for (const Variable& weight : model.weights) leaves.insert(weight.stored());
  for (const Update& state : model.state) leaves.insert(state.variable.stored());
  return shown_to_json(showable_values(*model.graph, leaves));
}

std::string shown_to_json(const std::vector<NamedValue>& values) {
  Json json = {{"values", Json::array()}};
  std::int64_t result = 0;
  for (const NamedValue& named : values) {
    Json entry = {{"name", named.name}, {"value", result++}, {"per_step", named.per_step}};
    if (named.lengths.defined()) entry["lengths"] = result++;
    json["values"].push_back(std::move(entry));
  }
  if (!values.empty()) json["graph"] = graph_to_json(values_and_lengths(values));
  return json.dump();
}

std::vector<NamedValue> shown_from_json(const SavedModel& model) {
  const Json json = Json::parse(model.shown);
  if (json.at("values").items().empty()) return {};
  const auto find_leaf = [&](const Op& op, const std::string& name, const Type& /*type*/) {
    if (&op == &op::input) return placeholder_named(model.inputs, name);
    const std::optional<Variable> known = model.graph->find_variable(name);
    if (!known) fail("its graph reads ", in_quotes(name), ", which is neither a weight nor carried state");
    return known->stored();
  };
  const std::vector<Expr> results = graph_from_json(json.at("graph"), *model.graph, find_leaf);
  const auto result = [&](const Json& index) {
    if (index.as_integer() < 0 || index.as_integer() >= std::ssize(results))
      fail("its graph has no result ", excerpt(index));
    return results[index.as_integer()];
  };
  std::vector<NamedValue> values;
  for (const Json& entry : json.at("values").items()) {
    const Json* lengths = entry.find("lengths");
    values.push_back({entry.at("name").as_string(), result(entry.at("value")), entry.at("per_step").as_bool(),
                      lengths == nullptr ? Expr() : result(*lengths)});
    check_shown(values.back(), model.graph->size("batch"));
  }
  return values;
}

}  // namespace gyre
