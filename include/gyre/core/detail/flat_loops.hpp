#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/arrays.hpp"
#include "gyre/core/loop_options.hpp"

// How the templates of loops.hpp reach the library: nests become lists of leaves, and back. Not for direct use.
namespace gyre::detail {

struct Leaf {
  std::string path;
  NeuralVariable value;
  /// Whether it stands for a `NeuralVariable` and not an `Expr`.
  bool neural = false;
  /// For a plain number, which has no graph yet.
  std::optional<Tensor> number;
  /// For a `TensorArray`.
  std::optional<Dim> array_size;
  /// For `OutputTaps`.
  std::optional<std::vector<std::int64_t>> taps;
};
using Leaves = std::vector<Leaf>;

Leaf leaf_of(const Expr& value, const std::string& path);
Leaf leaf_of(const NeuralVariable& value, const std::string& path);

struct ArrayAccess {
  template <class Array>
  static const auto& elements(const Array& array) {
    return array.elements_;
  }
  template <class Array, class Value, class Size>
  static Array make(const Value& elements, const Size& size) {
    return Array(elements, size);
  }
};

class LeafWriter {
 public:
  Leaves leaves;

  template <class T>
  int operator()(const T& value, const std::string& path) {
    if constexpr (std::is_arithmetic_v<T>) {
      leaves.push_back({.path = path, .number = Tensor(value)});
    } else {
      leaves.push_back(leaf_of(value, path));
    }
    return 0;
  }
  template <class Value>
  int operator()(const BasicTensorArray<Value>& array, const std::string& path) {
    (*this)(ArrayAccess::elements(array), path);
    leaves.back().array_size = array.size();
    return 0;
  }
  template <class Value>
  int operator()(const BasicList<Value>& list, const std::string& path) {
    (*this)(ArrayAccess::elements(list), path);
    return (*this)(list.size(), path + ".size");
  }
  template <class Value>
  int operator()(const OutputTaps<Value>& taps, const std::string& path) {
    (*this)(taps.initial, path);
    leaves.back().taps = taps.offsets;
    return 0;
  }
};

/// Numbers and variables come back as `Expr`. Taps come back as a vector for a body, and else as one value.
template <bool for_body>
class LeafReader {
 public:
  explicit LeafReader(const Leaves& leaves) : leaves_(leaves) {}

  template <class T>
  auto operator()(const T& /*like*/, const std::string& /*path*/) {
    return take<T>();
  }
  template <class Value>
  auto operator()(const BasicTensorArray<Value>& like, const std::string& /*path*/) {
    return ArrayAccess::make<BasicTensorArray<Value>>(take<Value>(), like.size());
  }
  template <class Value>
  auto operator()(const BasicList<Value>& /*like*/, const std::string& /*path*/) {
    const Value elements = take<Value>();
    return ArrayAccess::make<BasicList<Value>>(elements, take<Value>());
  }
  template <class Value>
  auto operator()(const OutputTaps<Value>& like, const std::string& /*path*/) {
    if constexpr (for_body) {
      std::vector<decltype(take<Value>())> values(like.offsets.size());
      for (auto& value : values) value = take<Value>();
      return values;
    } else {
      return take<Value>();
    }
  }

 private:
  template <class T>
  std::conditional_t<std::is_same_v<T, NeuralVariable>, NeuralVariable, Expr> take() {
    const NeuralVariable& value = leaves_.at(next_++).value;
    if constexpr (std::is_same_v<T, NeuralVariable>) {
      return value;
    } else {
      return value.train();
    }
  }

  const Leaves& leaves_;
  std::size_t next_ = 0;
};

template <class T>
Leaves leaves_of(const T& nest, const std::string& root) {
  LeafWriter writer;
  map_leaves(nest, root, writer);
  return std::move(writer.leaves);
}

template <bool for_body = false, class T>
auto nest_like(const T& structure, const Leaves& leaves) {
  return map_leaves(structure, {}, LeafReader<for_body>(leaves));
}

struct FlatStep {
  Leaves carry;
  Leaves outputs;
  /// In place of `outputs`.
  bool collects_carry = false;
};
using FlatBody = std::function<FlatStep(const Leaves& carry, const Leaves& elements, LoopStep& step)>;

/// `kind` names the front end in errors.
FlatStep flat_scan(const char* kind, const FlatBody& body, Leaves initial, Leaves sequences,
                   const ScanOptions& options);
/// Starts from the first element, or the last in reverse.
Leaves flat_reduce(const char* kind, const FlatBody& body, Leaves sequences, const ScanOptions& options);
Leaves flat_while(const std::function<NeuralVariable(const Leaves&)>& condition,
                  const std::function<Leaves(const Leaves&)>& body, Leaves initial, const WhileOptions& options);
Leaves flat_cond(const NeuralVariable& predicate, const std::function<Leaves()>& if_true,
                 const std::function<Leaves()>& if_false, const std::string& name);
Leaves flat_select_nbest(Leaves leaves, const NeuralVariable& indices, std::optional<int> axis);

/// `options` for the fold that runs from the end.
ScanOptions from_the_right(ScanOptions options);

template <class T>
inline constexpr bool is_emit = false;
template <class Carry, class Output>
inline constexpr bool is_emit<Emit<Carry, Output>> = true;

template <class Body, class... Arguments>
auto call_body(Body& body, LoopStep& step, const Arguments&... arguments) {
  if constexpr (std::is_invocable_v<Body&, const Arguments&..., LoopStep&>) {
    return body(arguments..., step);
  } else {
    return body(arguments...);
  }
}

template <class F, class Variables>
auto call_unpacked(F& f, const Variables& variables) {
  if constexpr (std::is_invocable_v<F&, const Variables&>) {
    return f(variables);
  } else {
    return std::apply(f, variables);
  }
}

/// `body(carry, elements, step)` gives the next carry or an `Emit`.
template <class Body, class Carry, class Sequences>
auto scan_nests(const char* kind, const Body& body, const Carry& initial, const Sequences& sequences,
                const ScanOptions& options) {
  const auto call = [&](const Leaves& carry, const Leaves& elements, LoopStep& step) {
    return body(nest_like<true>(initial, carry), nest_like(sequences, elements), step);
  };
  using Returned = std::invoke_result_t<decltype(call), const Leaves&, const Leaves&, LoopStep&>;
  std::optional<Returned> returned;
  const auto flat_body = [&](const Leaves& carry, const Leaves& elements, LoopStep& step) -> FlatStep {
    const Returned& result = returned.emplace(call(carry, elements, step));
    if constexpr (is_emit<Returned>) {
      return {leaves_of(result.carry, "carry"), leaves_of(result.output, "output")};
    } else {
      return {leaves_of(result, "carry"), {}, true};
    }
  };
  const FlatStep flat =
      flat_scan(kind, flat_body, leaves_of(initial, "carry"), leaves_of(sequences, "sequences"), options);
  auto carry = nest_like(initial, flat.carry);
  if constexpr (is_emit<Returned>) {
    auto outputs = nest_like(returned->output, flat.outputs);
    return Scanned<decltype(carry), decltype(outputs)>{std::move(carry), std::move(outputs)};
  } else {
    return Scanned<decltype(carry), decltype(carry)>{std::move(carry), nest_like(initial, flat.outputs)};
  }
}

template <class Body, class Carry, class Sequences>
auto fold_nests(const char* kind, Body& body, const Carry& initial, const Sequences& sequences,
                const ScanOptions& options) {
  const auto without_output = [&](const auto& carry, const auto& elements, LoopStep& step) {
    return Emit{call_body(body, step, carry, elements), std::tuple<>()};
  };
  return scan_nests(kind, without_output, initial, sequences, options).carry;
}

template <class Body, class Sequences>
auto reduce_nests(const char* kind, Body& body, const Sequences& sequences, const ScanOptions& options) {
  const auto flat_body = [&](const Leaves& carry, const Leaves& elements, LoopStep& step) -> FlatStep {
    return {leaves_of(call_body(body, step, nest_like(sequences, carry), nest_like(sequences, elements)), "carry")};
  };
  return nest_like(sequences, flat_reduce(kind, flat_body, leaves_of(sequences, "sequences"), options));
}

template <class T>
concept NotOptions = !std::is_same_v<T, ScanOptions>;

}  // namespace gyre::detail
