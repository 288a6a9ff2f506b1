// The elementwise functions of floating-point numbers. An entry is all that Gyre knows of one: the ops, the row
// compiler, the back ends, the exporters and the cells of configs each include this file, and take their own field.
//
// The operands are `a` and `b`. The fields, in order:
//
//   name        Of the op in model files, of the function in ops.hpp, and of the function in a config's cell.
//   reference   C++ on scalars. A unary function is computed in double precision and rounded once.
//   vector      Highway, on float vectors with the tag `d`. runtime/cpu/kernels/vector_math-inl.hpp has the longer ones, and
//               `by_lane`, which calls a scalar function for each element.
//   C float,    C99. With a '#' for each operand in order, it is written in place. Without, it is a function of `a` and
//   C double    `b`, and may use them several times. Names that start with "$_" are in exchange/c/helpers.cpp.
//   CUDA        Of operands of the type `T`, which is float or double.
//   ONNX        `node.add` adds an op, and `node.number` a constant. exchange/onnx/ops.cpp has the longer ones.
//   derivative  One for each operand: its gradient as an `Expr`, from the result `y` and the result's gradient `g`.
//               `nullptr` where no gradient flows.
//
// Before including this file, define `GYRE_OP(name, arity, fields...)` to get all entries, or the macros of only the
// kinds that you want. An internal op has no function, neither in ops.hpp nor in cells.
#ifndef GYRE_OP
#define GYRE_OP(...)
#endif
#ifndef GYRE_UNARY
#define GYRE_UNARY(name, ...) GYRE_OP(name, 1, __VA_ARGS__)
#endif
#ifndef GYRE_BINARY
#define GYRE_BINARY(name, ...) GYRE_OP(name, 2, __VA_ARGS__)
#endif
#ifndef GYRE_INTERNAL_BINARY
#define GYRE_INTERNAL_BINARY(name, ...) GYRE_OP(name, 2, __VA_ARGS__)
#endif

GYRE_UNARY(floor,
  /* reference */  std::floor(a),
  /* vector */     hn::Floor(a),
  /* C */          "floorf(#)", "floor(#)",
  /* CUDA */       "floor(a)",
  /* ONNX */       node.add("Floor", {a}),
  /* derivative */ nullptr)

GYRE_UNARY(sqrt,
  /* reference */  std::sqrt(a),
  /* vector */     hn::Sqrt(a),
  /* C */          "sqrtf(#)", "sqrt(#)",
  /* CUDA */       "sqrt(a)",
  /* ONNX */       node.add("Sqrt", {a}),
  /* derivative */ g / (y + y))

GYRE_UNARY(rsqrt,
  /* reference */  1 / std::sqrt(a),
  /* vector */     hn::Div(hn::Set(d, 1.0F), hn::Sqrt(a)),
  /* C */          "(1 / sqrtf(#))", "(1 / sqrt(#))",
  /* CUDA */       "rsqrt(a)",
  /* ONNX */       node.add("Div", {node.number(1), node.add("Sqrt", {a})}),
  /* derivative */ g * (-0.5 * y / a))

GYRE_UNARY(exp,
  /* reference */  std::exp(a),
  /* vector */     exp(d, a),
  /* C */          "$_exp(#)", "exp(#)",
  /* CUDA */       "exp(a)",
  /* ONNX */       node.add("Exp", {a}),
  /* derivative */ g * y)

GYRE_UNARY(log,
  /* reference */  std::log(a),
  /* vector */     log(d, a),
  /* C */          "logf(#)", "log(#)",
  /* CUDA */       "log(a)",
  /* ONNX */       node.add("Log", {a}),
  /* derivative */ g / a)

GYRE_UNARY(log1p,
  /* reference */  std::log1p(a),
  /* vector */     log1p(d, a),
  /* C */          "log1pf(#)", "log1p(#)",
  /* CUDA */       "log1p(a)",
  /* ONNX */       log_of_one_plus(node),
  /* derivative */ g / (1 + a))

GYRE_UNARY(sin,
  /* reference */  std::sin(a),
  /* vector */     sin(d, a),
  /* C */          "sinf(#)", "sin(#)",
  /* CUDA */       "sin(a)",
  /* ONNX */       node.add("Sin", {a}),
  /* derivative */ g * cos(a))

GYRE_UNARY(cos,
  /* reference */  std::cos(a),
  /* vector */     cos(d, a),
  /* C */          "cosf(#)", "cos(#)",
  /* CUDA */       "cos(a)",
  /* ONNX */       node.add("Cos", {a}),
  /* derivative */ -(g * sin(a)))

GYRE_UNARY(erf,
  /* reference */  std::erf(a),
  /* vector */     by_lane(d, a, erff),
  /* C */          "erff(#)", "erf(#)",
  /* CUDA */       "erf(a)",
  /* ONNX */       error_function(node),
  /* derivative */ g * (2 * std::numbers::inv_sqrtpi * exp(-square(a))))

GYRE_UNARY(tanh,
  /* reference */  std::tanh(a),
  /* vector */     tanh(d, a),
  /* C */          "$_tanh(#)", "tanh(#)",
  /* CUDA */       "tanh(a)",
  /* ONNX */       node.add("Tanh", {a}),
  /* derivative */ apply(op::tanh_slope, {g, y}))

GYRE_UNARY(sigmoid,
  /* reference */  1 / (1 + std::exp(-a)),
  /* vector */     sigmoid(d, a),
  /* C */          "$_sigmoid(#)", "(1 / (1 + exp(-#)))",
  /* CUDA */       "sizeof(T) == 4 ? __fdividef(1, 1 + expf(-a)) : 1 / (1 + exp(-a))",
  /* ONNX */       logistic(node),
  /* derivative */ apply(op::sigmoid_slope, {g, y}))

// At a base of 0 the plain derivatives give 0 times infinity, where the limit is 0.
GYRE_BINARY(pow,
  /* reference */  std::pow(a, b),
  /* vector */     by_lane(d, a, b, powf),
  /* C */          "powf(#, #)", "pow(#, #)",
  /* CUDA */       "pow(a, b)",
  /* ONNX */       node.add("Pow", {a, b}),
  /* for a */      g * b * pow(select(a == 0 && b == 0, 1, a), b - 1),
  /* for b */      g * y * log(select(a == 0, 1, a)))

// The gradient `a` times the derivative of a tanh whose result is `b`.
GYRE_INTERNAL_BINARY(tanh_slope,
  /* reference */  a * (1 - b * b),
  /* vector */     hn::Mul(a, hn::NegMulAdd(b, b, hn::Set(d, 1.0F))),
  /* C */          "a * (1 - b * b)", "a * (1 - b * b)",
  /* CUDA */       "a * (1 - b * b)",
  /* ONNX */       node.add("Mul", {a, node.add("Sub", {node.number(1), node.add("Mul", {b, b})})}),
  /* for a */      apply(op::tanh_slope, {g, b}),
  /* for b */      g * a * (-2 * b))

// The same for a sigmoid.
GYRE_INTERNAL_BINARY(sigmoid_slope,
  /* reference */  a * (b * (1 - b)),
  /* vector */     hn::Mul(a, hn::Mul(b, hn::Sub(hn::Set(d, 1.0F), b))),
  /* C */          "a * (b * (1 - b))", "a * (b * (1 - b))",
  /* CUDA */       "a * (b * (1 - b))",
  /* ONNX */       node.add("Mul", {a, node.add("Mul", {b, node.add("Sub", {node.number(1), b})})}),
  /* for a */      apply(op::sigmoid_slope, {g, b}),
  /* for b */      g * a * (1 - 2 * b))

#undef GYRE_OP
#undef GYRE_UNARY
#undef GYRE_BINARY
#undef GYRE_INTERNAL_BINARY
