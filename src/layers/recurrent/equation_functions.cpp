#include "layers/recurrent/equation_functions.hpp"

#include <algorithm>

#include "gyre/core/heads.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"
#include "layers/recurrent/equation_shapes.hpp"
#include "layers/recurrent/matrix_exp.hpp"
#include "layers/recurrent/recurrent_states.hpp"

namespace gyre {
namespace {

using Functions = std::vector<EquationFunction>;
using Tensors = std::vector<NeuralVariable>;
using ShapeRule = ValueShape (*)(const CellCall&);

EquationFunction each_element(const char* name, std::size_t count, std::function<NeuralVariable(const Tensors&)> f) {
  const auto apply = [f = std::move(f)](const CellCall& call) {
    Tensors operands;
    for (const CellValue& argument : call.arguments) operands.push_back(argument.aligned_with(call.result));
    return f(operands);
  };
  return {.name = name, .fewest = count, .shape = shape_rule::elementwise, .apply = apply};
}

EquationFunction unary(const char* name, Expr (*function)(const Expr&), ShapeRule shape = shape_rule::elementwise) {
  const auto apply = [function](const CellCall& call) { return lift(function, call.arguments[0].tensor); };
  return {.name = name, .shape = shape, .apply = apply};
}

/// Comparisons give 1 or 0.
EquationFunction binary(const char* name, Expr (*function)(const Operand&, const Operand&)) {
  return each_element(name, 2, [function](const Tensors& a) {
    const NeuralVariable result = lift(function, a[0], a[1]);
    return result.dtype() == boolean ? cast(result, a[0].dtype()) : result;
  });
}

/// A cell's numbers arrive as values without axes, which `clamp` would give half of the gradient at a tie.
NeuralVariable clamp_arguments(const Tensors& a) {
  const NeuralVariable raised = a[1].rank() == 0 ? select(a[0] <= a[1], a[1], a[0]) : maximum(a[0], a[1]);
  return a[2].rank() == 0 ? select(raised >= a[2], a[2], raised) : minimum(raised, a[2]);
}

Functions elementwise_functions() {
  Functions functions{
      binary("+", operator+),
      binary("-", operator-),
      binary("*", operator*),
      binary("/", operator/),
      binary("//", [](const Operand& a, const Operand& b) { return floor(a / b); }),
      binary("<", operator<),
      binary("<=", operator<=),
      binary(">", operator>),
      binary(">=", operator>=),
      binary("maximum", maximum),
      binary("minimum", minimum),
      unary("negate", operator-),
      unary("abs", abs),
      unary("sign", sign),
      unary("square", square),
#define GYRE_UNARY(name, ...) unary(#name, name),
#define GYRE_BINARY(name, ...) binary(#name, name),
#include "core/ops/elementwise.inc"
      unary("stop_gradient", stop_gradient),
      unary("log_sigmoid", log_sigmoid<Expr>),
      each_element("surrogate", 2, [](const Tensors& a) { return surrogate(a[0], a[1]); }),
      each_element("clamp", 3, clamp_arguments),
      each_element("select", 3, [](const Tensors& a) { return select(a[0] != 0, a[1], a[2]); }),
  };
  for (const ActivationFunction& activation : activation_functions()) {
    if (std::ranges::count(functions, activation.name, &EquationFunction::name) > 0) continue;
    functions.push_back(unary(activation.name, activation.function));
  }
  return functions;
}

/// An argument with its own sizes, and an axis for the result's heads.
NeuralVariable over_heads(const CellCall& call, std::size_t index) {
  const CellValue& argument = call.arguments[index];
  return argument.aligned_with({argument.shape.sizes, call.result.heads});
}

/// All arguments with the result's heads, and with the batch if any has it. A number becomes a vector.
Tensors with_equal_leading_axes(const CellCall& call) {
  const auto varying = std::ranges::find(call.arguments, Origin::varying, &CellValue::origin);
  Tensors tensors;
  for (const CellValue& argument : call.arguments) {
    const ValueShape target{argument.shape.is_number() ? Sizes{1} : argument.shape.sizes, call.result.heads};
    const Sizes axes = target.axes();
    tensors.push_back(varying != call.arguments.end() ? argument.for_each_row(varying->tensor.train().shape(0), target)
                                                      : broadcast_to(argument.tensor, {axes.begin(), axes.end()}));
  }
  return tensors;
}

NeuralVariable matrix_product(const CellCall& call) {
  const CellValue& a = call.arguments[0];
  const CellValue& b = call.arguments[1];
  // One matrix for all rows and heads makes a product like that of `dense`.
  const auto is_shared = [](const CellValue& value) { return value.shape.is_matrix() && value.tensor.rank() == 2; };
  if (is_shared(b)) return matmul(a.tensor, b.tensor);
  if (is_shared(a) && b.shape.is_vector()) return linear(b.tensor, a.tensor);
  if (a.shape.is_matrix() && b.shape.is_matrix()) {
    // Each column of `a` meets a row of `b`.
    return sum(expand_dims(over_heads(call, 0), -1) * expand_dims(over_heads(call, 1), -3), {-2});
  }
  if (a.shape.is_matrix()) return matvec(over_heads(call, 0), over_heads(call, 1));
  if (b.shape.is_matrix()) return vecmat(over_heads(call, 0), over_heads(call, 1));
  return sum(over_heads(call, 0) * over_heads(call, 1), {-1}, true);
}

NeuralVariable slice_of_last_axis(const CellCall& call) {
  const auto [begin, end] = shape_rule::slice_bounds(call);
  return slice(call.arguments[0].tensor, -1, begin, end);
}

Functions shaping_functions() {
  using Call = const CellCall&;
  return {
      unary(
          "sum", [](const Expr& x) { return sum(x, {-1}, true); }, shape_rule::reduction),
      unary(
          "mean", [](const Expr& x) { return mean(x, {-1}, true); }, shape_rule::reduction),
      unary("normalize", normalize<Expr>, shape_rule::along_last_axis),
      unary("join_heads", join_heads<Expr>, shape_rule::join_heads),
      unary(
          "row", [](const Expr& x) { return expand_dims(x, -2); }, shape_rule::row),
      unary(
          "column", [](const Expr& x) { return expand_dims(x, -1); }, shape_rule::column),
      unary("transpose", transpose, shape_rule::transpose),
      {.name = "split_heads",
       .shape = shape_rule::split_heads,
       .apply = [](Call call) { return split_heads(call.arguments[0].tensor, call.heads); }},
      {.name = "outer",
       .fewest = 2,
       .shape = shape_rule::outer,
       .apply = [](Call call) { return outer(over_heads(call, 0), over_heads(call, 1)); }},
      {.name = "@", .fewest = 2, .shape = shape_rule::product, .apply = matrix_product},
      {.name = "[:]", .shape = shape_rule::slice, .apply = slice_of_last_axis, .keywords = {"from", "to"}},
      {.name = "concat",
       .fewest = 2,
       .most = EquationFunction::many,
       .shape = shape_rule::concat,
       .apply = [](Call call) { return concat(with_equal_leading_axes(call)); },
       .example = "concat(a, b)"},
  };
}

NeuralVariable list_of(const CellCall& call) {
  Tensors items;
  for (const CellValue& item : call.arguments) items.push_back(item.tensor);
  return stack(items);
}

EquationFunction random_start(const char* name, std::size_t count, const char* example,
                              Initializer (*initializer)(const CellCall&)) {
  const auto apply = [initializer](const CellCall& call) {
    return NeuralVariable(call.graph->constant(initializer(call)(call.result.sizes, call.seed)));
  };
  return {.name = name,
          .fewest = count,
          .shape = shape_rule::draw,
          .apply = apply,
          .origin = Origin::drawn,
          .example = example};
}

/// These are applied only when the cell is built, in float64.
Functions starting_functions() {
  using Call = const CellCall&;
  return {
      {.name = "[]", .most = EquationFunction::many, .shape = shape_rule::list, .apply = list_of},
      {.name = "range",
       .shape = shape_rule::range,
       .apply = [](Call call) { return NeuralVariable(cast(call.graph->iota(int64, call.result.width()), float64)); },
       .example = "range(n), for 0 to n - 1"},
      {.name = "matrix_exp",
       .shape = shape_rule::matrix_exp,
       .apply = [](Call call) { return NeuralVariable(call.graph->constant(matrix_exp(*call.arguments[0].known))); }},
      random_start("uniform", 2, "uniform(low, high)",
                   [](Call call) { return init::uniform(call.arguments[0].number(), call.arguments[1].number()); }),
      random_start("normal", 2, "normal(mean, deviation)",
                   [](Call call) { return init::normal(call.arguments[0].number(), call.arguments[1].number()); }),
      random_start("xavier", 0, "xavier()", [](Call) { return init::xavier(); }),
      random_start("he", 0, "he()", [](Call) { return init::he(); }),
      random_start("orthogonal", 0, "orthogonal()", [](Call) { return init::orthogonal(); }),
  };
}

Functions functions_of_the_cell() {
  const auto part = [](const char* name, std::size_t most, ShapeRule shape, std::vector<std::string> keywords) {
    return EquationFunction{.name = name,
                            .most = most,
                            .shape = shape,
                            .origin = Origin::varying,
                            .named = true,
                            .keywords = std::move(keywords),
                            .example = std::string(name) + (most == 1 ? "('name', a)" : "('name', a, b)")};
  };
  return {
      part("dense", EquationFunction::many, shape_rule::dense, {"size", "init", "bias_init"}),
      part("linear", EquationFunction::many, shape_rule::dense, {"size", "init"}),
      part("layer_norm", 1, shape_rule::same, {"init", "bias_init"}),
      part("batch_norm", 1, shape_rule::batch_norm, {"init", "bias_init"}),
      part("rms_norm", 1, shape_rule::same, {"init"}),
      {.name = "vector",
       .fewest = 0,
       .most = 1,
       .shape = shape_rule::vector,
       .origin = Origin::learned,
       .named = true,
       .keywords = {"size", "init", "frozen"},
       .example = "vector('name'), or vector('name', 1) to start from ones"},
      {.name = "matrix",
       .fewest = 2,
       .shape = shape_rule::matrix,
       .origin = Origin::learned,
       .named = true,
       .keywords = {"init", "frozen"},
       .example = "matrix('name', rows, columns)"},
      {.name = "dropout",
       .fewest = 2,
       .shape = shape_rule::same,
       .origin = Origin::varying,
       .example = "dropout(a, 0.1)"},
      {.name = "previous",
       .most = 2,
       .shape = shape_rule::previous,
       .origin = Origin::varying,
       .example = "previous(a), or previous(a, n) for n steps ago"},
  };
}

}  // namespace

const std::vector<EquationFunction>& equation_functions() {
  static const Functions functions = [] {
    Functions all;
    for (const Functions& family :
         {elementwise_functions(), shaping_functions(), starting_functions(), functions_of_the_cell()})
      all.insert(all.end(), family.begin(), family.end());
    return all;
  }();
  return functions;
}

}  // namespace gyre
