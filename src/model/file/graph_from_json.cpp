#include <charconv>
#include <utility>

#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "model/file/graph_json.hpp"
#include "model/file/graph_limits.hpp"

namespace gyre {
namespace {

DType parse_dtype(const Json& name) {
  for (const DType dtype : {float32, float64, int32, int64, boolean}) {
    if (name.as_string() == to_string(dtype)) return dtype;
  }
  fail("unknown type ", excerpt(name));
}

double parse_real(const Json& value) {
  if (!value.is_string()) return value.as_number();
  const std::string& text = value.as_string();
  double number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
    fail("bad number ", excerpt(value));
  return number;
}

Tensor parse_tensor(const Json& json) {
  const DType dtype = parse_dtype(json.at("dtype"));
  const Sizes shape = json.at("shape").as<Sizes>();
  if (!is_floating(dtype)) return Tensor::of(json.at("values").as<Sizes>()).reshaped(shape).cast(dtype);
  std::vector<double> values;
  for (const Json& value : json.at("values").items()) values.push_back(parse_real(value));
  return Tensor::of(values).reshaped(shape).cast(dtype);
}

const std::vector<Json>& list_at(const Json& json, std::string_view key) {
  static const std::vector<Json> none;
  const Json* list = json.find(key);
  return list == nullptr ? none : list->items();
}

class Loader {
 public:
  Loader(Graph& graph, const FindLeaf& find_leaf) : graph_(graph), find_leaf_(find_leaf) {}

  void add_nodes(const Json& nodes) {
    for (const Json& json : nodes.items()) {
      const Op* op = find_op(json.at("op").as_string());
      if (op == nullptr) fail("it uses the op ", excerpt(json.at("op")), ", which only a newer Gyre may have");
      if (!can_be_saved(*op)) fail("it uses the op ", op->name, ", which is no part of the format");
      const Json* layer = json.find("layer");
      const LayerLabel label(graph_, layer == nullptr ? std::string_view() : layer->as_string());
      if (op == &op::loop) {
        for (const Expr& output : add_loop(json).outputs()) define(output);
      } else {
        define(add_node(*op, json));
      }
    }
  }

  std::vector<Expr> values(const std::vector<Json>& numbers) const {
    std::vector<Expr> result;
    for (const Json& number : numbers) result.push_back(value(number));
    return result;
  }

 private:
  const Expr& define(const Expr& x) {
    require_modest_size(x);
    return values_.emplace_back(x);
  }

  Expr value(const Json& number) const {
    const std::int64_t index = number.as_integer();
    if (index < 0 || index >= std::ssize(values_)) fail("value ", index, " is used before it is made");
    require_visible(graph_, values_[index], "its graph");
    return values_[index];
  }

  Dim dim(const Json& json) const {
    if (json.is_number()) return json.as_integer();
    Dim total = json.at("constant").as_integer();
    for (const Json& term : json.at("terms").items()) {
      Dim product = term.at("factor").as_integer();
      for (const Expr& atom : values(term.at("atoms").items())) product = product * Dim::of(atom);
      total = total + product;
    }
    return total;
  }

  Expr add_node(const Op& op, const Json& json) const {
    Attributes attributes;
    for (const Json& integer : list_at(json, "ints")) attributes.ints.push_back(integer.as_integer());
    for (const Json& size : list_at(json, "dims")) attributes.dims.push_back(dim(size));
    if (const Json* dtype = json.find("dtype")) attributes.dtype = parse_dtype(*dtype);
    if (const Json* text = json.find("text")) attributes.text = text->as_string();
    if (const Json* tensor = json.find("tensor")) attributes.tensor = parse_tensor(*tensor);
    if (&op != &op::input && &op != &op::variable) {
      return make_node(graph_, op, values(list_at(json, "operands")), std::move(attributes)).output();
    }
    const Type type{attributes.dtype, attributes.dims};
    const Expr leaf = find_leaf_(op, attributes.text, type);
    if (type_of(leaf) != type)
      fail(in_quotes(attributes.text), " is ", leaf, ", but its graph takes ", to_string(type));
    return leaf;
  }

  Node& add_loop(const Json& json) {
    Loop loop{.name = json.at("name").as_string(),
              .reverse = json.at("reverse").as_bool(),
              .recompute = json.at("recompute").as_bool(),
              .branch = json.at("branch").as_bool()};
    if (const Json* steps = json.find("steps")) loop.steps = dim(*steps);
    if (const Json* lengths = json.find("lengths")) loop.lengths = value(*lengths);
    if (const Json* enter = json.find("enter")) loop.enter = value(*enter);

    OpenScope scope(graph_, loop.name);
    loop.scope = scope.scope();
    define(scope.index());
    if (json.at("active").as_bool()) loop.active = define(make_parameter(graph_, {boolean, loop.lengths.shape()}));
    const std::vector<Json>& carries = json.at("carries").items();
    for (const Json& carry : carries) {
      const Expr initial = value(carry.at("initial"));
      loop.carries.push_back(
          {initial, define(make_parameter(graph_, type_of(initial))), {}, carry.at("per_row").as_bool()});
    }
    for (const Json& sequence : json.at("sequences").items()) {
      const Expr source = value(sequence.at("source"));
      if (source.rank() == 0) fail("loop '", loop.name, "': a sequence is a scalar");
      const Type element{source.dtype(), Shape(source.shape().begin() + 1, source.shape().end())};
      loop.sequences.push_back({source, define(make_parameter(graph_, element)), sequence.at("per_row").as_bool()});
    }
    const double outer_steps = std::exchange(steps_, nested_steps(loop, steps_));
    add_nodes(json.at("body"));
    steps_ = outer_steps;
    for (std::size_t i = 0; i < carries.size(); ++i) loop.carries[i].next = value(carries[i].at("next"));
    for (const Json& output : json.at("outputs").items())
      loop.outputs.push_back({value(output.at("value")), output.at("per_row").as_bool()});
    if (const Json* proceed = json.find("proceed")) loop.proceed = value(*proceed);
    guard_against_endless(loop);
    scope.close();
    return make_loop(graph_, std::move(loop));
  }

  Graph& graph_;
  const FindLeaf& find_leaf_;
  std::vector<Expr> values_;
  /// Of the loops around the node that is being read.
  double steps_ = 1;
};

}  // namespace

bool can_be_saved(const Op& op) {
  return &op != &op::parameter && &op != &op::custom_gradient && &op != &op::mix_key && &op != &op::uniform;
}

std::vector<Expr> graph_from_json(const Json& json, Graph& graph, const FindLeaf& find_leaf) {
  Loader loader(graph, find_leaf);
  loader.add_nodes(json.at("nodes"));
  return loader.values(json.at("results").items());
}

}  // namespace gyre
