#pragma once

#include <random>

#include "core/checks.hpp"

namespace gyre::testing {

/// A random program of nested loops. The seed alone decides it, whatever the floating type. It is smooth in its
/// floating inputs: only integers decide conditions.
class RandomLoops {
 public:
  /// Without a width, the seed picks a small one.
  RandomLoops(unsigned seed, DType dtype, std::optional<std::int64_t> width = {});

  const Exprs& inputs() const { return inputs_; }
  const Exprs& outputs() const { return outputs_; }
  /// New values at each call, with new sizes where the program leaves them free. Large ones fill several of a back
  /// end's chunks and threads.
  Tensors arguments(bool large = false);

 private:
  /// What the code being built may use.
  struct Visible {
    /// `[batch, width]`, of modest size.
    Exprs values;
    /// `[steps, batch, width]`
    Exprs sequences;
    /// Integer scalars that are not negative.
    Exprs counters;
    int depth = 0;
  };

  int below(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }
  bool one_in(int count) { return below(count) == 0; }
  Expr any_of(const Exprs& values);
  Expr small_count(const Visible& visible);

  /// Adds a few values, and gives the last.
  Expr extend(Visible& visible);
  Expr simple_value(const Visible& visible);
  Expr loop_value(Visible& visible);
  Expr scanned(Visible& visible);
  Expr tapped(const Visible& visible);
  Expr iterated(const Visible& visible);
  Expr branched(const Visible& visible);
  Expr through_array(const Visible& visible);
  Expr through_list(const Visible& visible);
  /// The last value of a body that also sees `values` and `counter`.
  Expr body(Visible visible, const Exprs& values, const Expr& counter);

  std::mt19937 random_;
  Graph graph_;
  DType dtype_;
  std::int64_t width_;
  Exprs inputs_;
  Exprs outputs_;
  Expr weights_;
  Expr wide_weights_;
  Expr bias_;
  Expr lengths_;
  Expr tokens_;
  Variable total_;
  /// Bounds the program's size.
  int loops_left_ = 4;
};

}  // namespace gyre::testing
