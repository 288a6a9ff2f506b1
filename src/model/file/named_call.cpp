#include "model/file/named_call.hpp"

#include <algorithm>

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/json_size.hpp"
#include "model/file/graph_json.hpp"

namespace gyre {
namespace {

NamedCall read_named_call(const Json& json, const SavedModel& model, Graph& graph) {
  std::map<std::string, Expr> weights;
  for (const Variable& weight : model.weights) weights[weight.name()] = graph.constant(weight.value());
  std::map<std::string, Expr> inputs;
  const auto find_leaf = [&](const Op& op, const std::string& name, const Type& type) {
    if (&op == &op::input && !inputs.contains(name))
      inputs[name] = graph.input(name, type.dtype, {type.shape.begin(), type.shape.end()});
    if (&op == &op::variable && !weights.contains(name)) fail("it reads ", in_quotes(name), ", which is no weight");
    return (&op == &op::input ? inputs : weights).at(name);
  };
  const std::vector<Expr> results = graph_from_json(json.at("graph"), graph, find_leaf);
  const std::vector<Json>& names = json.at("outputs").items();
  const std::vector<Json>& given = json.at("inputs").items();
  if (given.size() != inputs.size() || given.size() + names.size() != results.size())
    fail("its inputs and outputs are not those of its graph");
  NamedCall call;
  auto result = results.begin();
  for (const Json& input : given) {
    const std::string& name = input.at("name").as_string();
    const auto found = inputs.find(name);
    if (found == inputs.end() || !found->second.is(*result)) fail("its graph has no input ", in_quotes(name));
    call.inputs.push_back({name, *result++, input.at("state").as_bool()});
    inputs.erase(found);
  }
  for (const Json& name : names) {
    if (type_of(*result).array) fail("its output ", excerpt(name), " is an array");
    call.outputs.push_back({name.as_string(), *result++});
  }
  return call;
}

}  // namespace

std::string named_call_to_json(const NamedCall& call) {
  Json json = {{"inputs", Json::array()}, {"outputs", Json::array()}};
  std::vector<Expr> results;
  for (const NamedCall::Port& input : call.inputs) {
    json["inputs"].push_back({{"name", input.name}, {"state", input.is_state}});
    results.push_back(input.value);
  }
  for (const NamedCall::Port& output : call.outputs) {
    json["outputs"].push_back(output.name);
    results.push_back(output.value);
  }
  json["graph"] = graph_to_json(results);
  return json.dump();
}

NamedCall named_call_from_json(const SavedModel& model, Graph& graph) {
  try {
    return read_named_call(parse_json_within({}, model.named_call, "its text"), model, graph);
  } catch (const Error& error) {
    fail<InputError>("the model's ONNX graph cannot be loaded: ", error.what());
  }
}

}  // namespace gyre
