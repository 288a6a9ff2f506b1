#pragma once

#include "gyre/core/detail/flat_loops.hpp"

// Each body is called once, to trace it, and may capture any value from around it. Carries, sequences and outputs are
// nests of `Expr` and `NeuralVariable`. A carry may also hold arrays, lists and `OutputTaps`, and may start from a
// `Variable` or a number, which has its C++ type. The body of a scan, map or fold may take a `LoopStep&` last.
//
// A `NeuralVariable` gets its train tensor from one loop and its test tensor from another, unless nothing parts them.
namespace gyre {

/// Runs `body(carry, elements)` along the first axis of `sequences`. It returns the next carry, which is collected, or
/// `Emit{carry, output}`. The result is `Scanned{carry, outputs}`.
template <class Body, class Carry, detail::NotOptions Sequences>
auto scan(Body&& body, const Carry& initial, const Sequences& sequences, const ScanOptions& options = {}) {
  const auto call = [&](const auto& carry, const auto& elements, LoopStep& step) {
    return detail::call_body(body, step, carry, elements);
  };
  return detail::scan_nests("scan", call, initial, sequences, options);
}

/// With `body(carry, elements, invariants)`. Capturing the invariants is the same.
template <class Body, class Carry, class Sequences, detail::NotOptions Invariants>
auto scan(Body&& body, const Carry& initial, const Sequences& sequences, const Invariants& invariants,
          const ScanOptions& options = {}) {
  const auto call = [&](const auto& carry, const auto& elements, LoopStep& step) {
    return detail::call_body(body, step, carry, elements, invariants);
  };
  return detail::scan_nests("scan", call, initial, sequences, options);
}

/// With no sequence: `body(carry)` runs `options.steps` times, or until it stops itself.
template <class Body, class Carry>
auto scan(Body&& body, const Carry& initial, const ScanOptions& options = {}) {
  const auto call = [&](const auto& carry, const auto& /*elements*/, LoopStep& step) {
    return detail::call_body(body, step, carry);
  };
  return detail::scan_nests("scan", call, initial, std::tuple<>(), options);
}

/// Collects `body(elements)`.
template <class Body, class Sequences>
auto map(Body&& body, const Sequences& sequences, const ScanOptions& options = {}) {
  const auto call = [&](const auto& carry, const auto& elements, LoopStep& step) {
    return Emit{carry, detail::call_body(body, step, elements)};
  };
  return detail::scan_nests("map", call, std::tuple<>(), sequences, options).outputs;
}

/// The last carry of `body(carry, elements)`, from the first position to the last.
template <class Body, class Carry, detail::NotOptions Sequences>
auto foldl(Body&& body, const Carry& initial, const Sequences& sequences, const ScanOptions& options = {}) {
  return detail::fold_nests("foldl", body, initial, sequences, options);
}

/// Starts from the first element. An empty sequence is an error.
template <class Body, class Sequences>
auto foldl(Body&& body, const Sequences& sequences, const ScanOptions& options = {}) {
  return detail::reduce_nests("foldl", body, sequences, options);
}

/// As `foldl`, from the last position to the first. The carry is still the body's first parameter.
template <class Body, class Carry, detail::NotOptions Sequences>
auto foldr(Body&& body, const Carry& initial, const Sequences& sequences, const ScanOptions& options = {}) {
  return detail::fold_nests("foldr", body, initial, sequences, detail::from_the_right(options));
}

template <class Body, class Sequences>
auto foldr(Body&& body, const Sequences& sequences, const ScanOptions& options = {}) {
  return detail::reduce_nests("foldr", body, sequences, detail::from_the_right(options));
}

/// Replaces the loop variables by `body(variables)` while `condition(variables)`, a boolean scalar, holds. Both may
/// take a tuple's members as separate parameters.
template <class Condition, class Body, class Variables>
auto while_loop(Condition&& condition, Body&& body, const Variables& initial, const WhileOptions& options = {}) {
  const auto flat_condition = [&](const detail::Leaves& leaves) {
    return NeuralVariable(detail::call_unpacked(condition, detail::nest_like<true>(initial, leaves)));
  };
  const auto flat_body = [&](const detail::Leaves& leaves) {
    return detail::leaves_of(detail::call_unpacked(body, detail::nest_like<true>(initial, leaves)), "carry");
  };
  return detail::nest_like(initial,
                           detail::flat_while(flat_condition, flat_body, detail::leaves_of(initial, "carry"), options));
}

/// `if_true()` or `if_false()`, by a boolean scalar. Only the branch taken runs, with its writes and its gradient.
template <class Predicate, class IfTrue, class IfFalse>
auto cond(const Predicate& predicate, IfTrue&& if_true, IfFalse&& if_false, const std::string& name = {}) {
  std::optional<std::decay_t<decltype(if_true())>> structure;
  const detail::Leaves leaves = detail::flat_cond(
      NeuralVariable(predicate), [&] { return detail::leaves_of(structure.emplace(if_true()), "result"); },
      [&] { return detail::leaves_of(if_false(), "result"); }, name);
  return detail::nest_like(*structure, leaves);
}

/// Gathers the rows `indices`, which may repeat, of every leaf. Unless given, the batch axis is the first, or the
/// second of a sequence with lengths. Arrays and lists have their elements gathered, and scalars stay as they are.
template <class Values, class Indices>
auto select_nbest(const Values& nest, const Indices& indices, std::optional<int> axis = {}) {
  return detail::nest_like(nest,
                           detail::flat_select_nbest(detail::leaves_of(nest, "nest"), NeuralVariable(indices), axis));
}

}  // namespace gyre
