#pragma once

#include "core/loops/loop.hpp"

namespace gyre::onnx_import {

/// Makes a `Loop` whose carries, sequences and outputs become known while its body is built. Until `close`, new nodes
/// go to the body.
class LoopBuilder {
 public:
  /// `header` has what is decided outside: the name, steps, direction, lengths and first condition.
  LoopBuilder(Graph& graph, Loop header) : loop(std::move(header)), graph_(graph), scope_(graph, loop.name) {
    loop.scope = scope_.scope();
  }

  const Expr& index() const { return scope_.index(); }

  /// Gives the value that the body sees.
  Expr add_carry(const Expr& initial) {
    loop.carries.push_back({initial, make_parameter(graph_, type_of(initial)), {}, per_row()});
    return loop.carries.back().parameter;
  }
  void set_next(std::size_t carry, const Expr& next) {
    loop.carries[carry].next = require_shape(next, loop.carries[carry].initial.shape(), "a loop's next state");
  }
  /// Gives the element that the body sees.
  Expr add_sequence(const Expr& source) {
    const Type element{source.dtype(), {source.shape().begin() + 1, source.shape().end()}};
    loop.sequences.push_back({source, make_parameter(graph_, element), per_row()});
    return loop.sequences.back().parameter;
  }
  void add_output(const Expr& value) { loop.outputs.push_back({value, per_row()}); }

  void close() { scope_.close(); }
  LoopResults finish() {
    close();
    return LoopResults(make_loop(graph_, loop));
  }

  Loop loop;

 private:
  bool per_row() const { return loop.lengths.defined(); }

  Graph& graph_;
  OpenScope scope_;
};

}  // namespace gyre::onnx_import
