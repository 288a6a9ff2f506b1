#include "core/loops/twins.hpp"

#include <algorithm>

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"

namespace gyre {

NeuralVariable on_both(const NeuralVariable& x, const TensorFunction& f) {
  const Expr train = f(x.train());
  return NeuralVariable(train, sides_differ(x) ? f(x.test()) : train);
}

NeuralVariable on_all(const std::vector<NeuralVariable>& operands,
                      const std::function<Expr(const std::vector<Expr>&)>& f) {
  std::vector<Expr> train;
  std::vector<Expr> test;
  for (const NeuralVariable& operand : operands) {
    train.push_back(operand.train());
    test.push_back(operand.test());
  }
  const Expr result = f(train);
  return NeuralVariable(result, detail::any_sides_differ(operands) ? f(test) : result);
}

NeuralVariable unpadded(const NeuralVariable& x) { return has_lengths(x) ? clear_padding(x).with_lengths({}) : x; }

Expr common_lengths(const Expr& a, const Expr& b, const std::string& what) {
  if (!a.defined()) return b;
  if (!b.defined() || a.is(b)) return a;
  const std::string problem =
      message(what, ": the sequences' lengths differ; give them the same with with_lengths. Their difference");
  return a + cast(check_index(a - b, 1, problem), a.dtype());
}

bool keeps_steps_and_rows(const Expr& source, const Expr& result) {
  return result.rank() >= 2 && result.shape(0) == source.shape(0) && result.shape(1) == source.shape(1);
}

Expr at_steps(const Expr& x, const Expr& positions) {
  const Dim& rows = x.shape(1);
  Shape flat(x.shape().begin() + 1, x.shape().end());
  flat[0] = x.shape(0) * rows;
  Graph& graph = x.graph();
  return gather(reshape(x, flat), positions * graph.value_of(rows) + graph.iota(int64, rows));
}

Expr with_rank(Expr mask, int rank) {
  while (mask.rank() < rank) mask = expand_dims(mask, mask.rank());
  return mask;
}

const NeuralVariable& NeuralOperands::tensor(const NeuralOperand& operand, const char* op) {
  if (!operand.value_.defined()) fail(op, " needs a tensor, not a number; make one with Graph::constant");
  return operand.value_;
}

Operand NeuralOperands::side(const NeuralOperand& operand, bool test) {
  if (operand.shared_) return *operand.shared_;
  return test ? operand.value_.test() : operand.value_.train();
}

bool detail::any_sides_differ(const std::vector<NeuralVariable>& values) {
  return std::ranges::any_of(values, sides_differ);
}

NeuralVariable detail::derived_from(const std::vector<NeuralVariable>& sources, const Expr& train, const Expr& test) {
  const NeuralVariable result(train, test);
  Expr lengths;
  for (const NeuralVariable& source : sources) {
    if (has_lengths(source) && keeps_steps_and_rows(source.train(), train)) {
      lengths = common_lengths(lengths, source.lengths(), "lift");
    }
  }
  return result.with_lengths(lengths);
}

}  // namespace gyre
