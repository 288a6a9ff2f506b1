#include "core/loops/twins.hpp"

namespace gyre {
namespace {

using Operands = std::vector<NeuralOperand>;

bool is_stretched(const Dim& from, const Dim& to) { return from == 1 && !(to == 1); }

/// One side of an op's operands.
struct Side {
  const Operands& operands;
  bool test;

  Operand operator[](std::size_t index) const { return NeuralOperands::side(operands[index], test); }
  Expr tensor(std::size_t index) const {
    const NeuralVariable& value = NeuralOperands::tensor(operands[index], "a logical op");
    return test ? value.test() : value.train();
  }
};

NeuralVariable elementwise(Operands operands, const std::function<Expr(const Side&)>& f) {
  const auto on_side = [&](bool test) { return f({operands, test}); };
  Expr train = on_side(false);
  Expr lengths;
  bool differ = false;
  for (NeuralOperand& operand : operands) {
    const NeuralVariable& value = NeuralOperands::value(operand);
    differ = differ || sides_differ(value);
    if (!has_lengths(value)) continue;
    if (value.rank() == train.rank() && !is_stretched(value.train().shape(0), train.shape(0)) &&
        !is_stretched(value.train().shape(1), train.shape(1))) {
      lengths = common_lengths(lengths, value.lengths(), "an elementwise op");
    } else {
      operand = unpadded(value);
      train = on_side(false);
    }
  }
  return NeuralVariable(train, differ ? on_side(true) : train, lengths);
}

NeuralVariable binary(Expr (*f)(const Operand&, const Operand&), const NeuralOperand& a, const NeuralOperand& b) {
  return elementwise({a, b}, [f](const Side& x) { return f(x[0], x[1]); });
}

}  // namespace

NeuralVariable operator+(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator+, a, b); }
NeuralVariable operator+(const Operand& a, const NeuralVariable& b) { return binary(operator+, a, b); }
NeuralVariable operator-(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator-, a, b); }
NeuralVariable operator-(const Operand& a, const NeuralVariable& b) { return binary(operator-, a, b); }
NeuralVariable operator*(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator*, a, b); }
NeuralVariable operator*(const Operand& a, const NeuralVariable& b) { return binary(operator*, a, b); }
NeuralVariable operator/(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator/, a, b); }
NeuralVariable operator/(const Operand& a, const NeuralVariable& b) { return binary(operator/, a, b); }
NeuralVariable operator%(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator%, a, b); }
NeuralVariable operator%(const Operand& a, const NeuralVariable& b) { return binary(operator%, a, b); }
NeuralVariable pow(const NeuralVariable& a, const NeuralOperand& b) { return binary(pow, a, b); }
NeuralVariable pow(const Operand& a, const NeuralVariable& b) { return binary(pow, a, b); }
NeuralVariable maximum(const NeuralVariable& a, const NeuralOperand& b) { return binary(maximum, a, b); }
NeuralVariable maximum(const Operand& a, const NeuralVariable& b) { return binary(maximum, a, b); }
NeuralVariable minimum(const NeuralVariable& a, const NeuralOperand& b) { return binary(minimum, a, b); }
NeuralVariable minimum(const Operand& a, const NeuralVariable& b) { return binary(minimum, a, b); }
NeuralVariable operator<(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator<, a, b); }
NeuralVariable operator<(const Operand& a, const NeuralVariable& b) { return binary(operator<, a, b); }
NeuralVariable operator<=(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator<=, a, b); }
NeuralVariable operator<=(const Operand& a, const NeuralVariable& b) { return binary(operator<=, a, b); }
NeuralVariable operator>(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator>, a, b); }
NeuralVariable operator>(const Operand& a, const NeuralVariable& b) { return binary(operator>, a, b); }
NeuralVariable operator>=(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator>=, a, b); }
NeuralVariable operator>=(const Operand& a, const NeuralVariable& b) { return binary(operator>=, a, b); }
NeuralVariable operator==(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator==, a, b); }
NeuralVariable operator==(const Operand& a, const NeuralVariable& b) { return binary(operator==, a, b); }
NeuralVariable operator!=(const NeuralVariable& a, const NeuralOperand& b) { return binary(operator!=, a, b); }
NeuralVariable operator!=(const Operand& a, const NeuralVariable& b) { return binary(operator!=, a, b); }

NeuralVariable operator&&(const NeuralVariable& a, const NeuralOperand& b) {
  return elementwise({a, b}, [](const Side& x) { return x.tensor(0) && x.tensor(1); });
}
NeuralVariable operator&&(const Expr& a, const NeuralVariable& b) { return NeuralVariable(a) && b; }
NeuralVariable operator||(const NeuralVariable& a, const NeuralOperand& b) {
  return elementwise({a, b}, [](const Side& x) { return x.tensor(0) || x.tensor(1); });
}
NeuralVariable operator||(const Expr& a, const NeuralVariable& b) { return NeuralVariable(a) || b; }

NeuralVariable clamp(const NeuralVariable& x, const NeuralOperand& low, const NeuralOperand& high) {
  return elementwise({x, low, high}, [](const Side& side) { return clamp(side.tensor(0), side[1], side[2]); });
}
NeuralVariable clamp(const Expr& x, const NeuralVariable& low, const NeuralOperand& high) {
  return clamp(NeuralVariable(x), low, high);
}
NeuralVariable clamp(const Expr& x, const Operand& low, const NeuralVariable& high) {
  return clamp(NeuralVariable(x), low, high);
}

NeuralVariable select(const NeuralVariable& condition, const NeuralOperand& if_true, const NeuralOperand& if_false) {
  return elementwise({condition, if_true, if_false}, [](const Side& x) { return select(x.tensor(0), x[1], x[2]); });
}
NeuralVariable select(const Expr& condition, const NeuralVariable& if_true, const NeuralOperand& if_false) {
  return select(NeuralVariable(condition), if_true, if_false);
}
NeuralVariable select(const Expr& condition, const Operand& if_true, const NeuralVariable& if_false) {
  return select(NeuralVariable(condition), if_true, if_false);
}

NeuralVariable detail::on_elements(Expr (*f)(const Expr&), const NeuralVariable& x) {
  return on_both(x, f).with_lengths(x.lengths());
}

NeuralVariable cast(const NeuralVariable& x, DType dtype) {
  return on_both(x, [&](const Expr& tensor) { return cast(tensor, dtype); }).with_lengths(x.lengths());
}

}  // namespace gyre
