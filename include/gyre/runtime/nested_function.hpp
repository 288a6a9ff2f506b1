#pragma once

#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "gyre/core/nest.hpp"
#include "gyre/runtime/function.hpp"

namespace gyre {

/// A nest like T that holds tensors.
template <class T>
using TensorsOf = decltype(pack_sequence_as(std::declval<const T&>(), std::vector<Tensor>()));

/// A `Function` that takes and returns nests of tensors, in the form of its inputs and outputs.
template <class Inputs, class Outputs>
class NestedFunction {
 public:
  NestedFunction(const Inputs& inputs, const Outputs& outputs, const CompileOptions& options)
      : input_paths_(detail::paths_of(inputs, "inputs")),
        outputs_(outputs),
        function_(compile(leaves<Expr>(inputs), leaves<Expr>(outputs), options)) {}

  TensorsOf<Outputs> operator()(const TensorsOf<Inputs>& inputs) const {
    detail::require_same_paths(input_paths_, detail::paths_of(inputs, "inputs"), "the call",
                               "pass the structure that was compiled");
    return pack_sequence_as(outputs_, function_.call(leaves<Tensor>(inputs)));
  }

  /// The same on leaves, for its schedule and profile.
  const Function& flat() const { return function_; }

 private:
  template <class Leaf, class T>
  static std::vector<Leaf> leaves(const T& nest) {
    std::vector<Leaf> all;
    detail::map_leaves(nest, {}, [&]<class U>(const U& leaf, const std::string& /*path*/) {
      static_assert(std::is_convertible_v<U, Leaf>, "compile takes nests of Expr: choose .train() or .test()");
      all.push_back(leaf);
      return 0;
    });
    return all;
  }

  std::vector<std::string> input_paths_;
  /// Only its form is used, so the graph need not live on.
  Outputs outputs_;
  Function function_;
};

/// For nests of `Expr`. A braced list is a vector.
template <class Inputs = std::vector<Expr>, class Outputs = std::vector<Expr>>
NestedFunction<Inputs, Outputs> compile(const Inputs& inputs, const Outputs& outputs,
                                        const CompileOptions& options = {}) {
  return {inputs, outputs, options};
}

}  // namespace gyre
