#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/neural_variable.hpp"

namespace gyre {
namespace {

/// Whether `x` is an output of a loop with these lengths, and so is zero in its padding.
bool comes_cleared(const Expr& x, const Expr& lengths) {
  if (!made_by(x, op::loop) || !loop_of(*x.node()).lengths.is(lengths)) return false;
  const std::vector<Expr> stacks = LoopResults(*x.node()).stacks;
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    if (stacks[i].is(x)) return loop_of(*x.node()).outputs[i].per_row;
  }
  return false;
}

}  // namespace

Expr real_steps(const NeuralVariable& x) {
  if (!x.lengths().defined()) fail("real_steps: ", x.train(), " has no lengths");
  const Dim& steps = x.train().shape(0);
  const Expr lengths = check_index(x.lengths(), steps + 1, "the length of a sequence");
  Expr real = expand_dims(x.graph().iota(lengths.dtype(), steps), 1) < lengths;
  while (real.rank() < x.rank()) real = expand_dims(real, -1);
  return real;
}

NeuralVariable clear_padding(const NeuralVariable& x) {
  if (!x.lengths().defined()) return x;
  const auto clear = [&](const Expr& side) {
    if (comes_cleared(side, x.lengths())) return side;
    return select(real_steps(NeuralVariable(side, side, x.lengths())), side, x.graph().zeros(side.dtype(), {}));
  };
  const Expr train = clear(x.train());
  return NeuralVariable(train, x.test().is(x.train()) ? train : clear(x.test()), x.lengths());
}

}  // namespace gyre
