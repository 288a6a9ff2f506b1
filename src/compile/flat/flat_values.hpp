#pragma once

#include <optional>
#include <unordered_map>

#include "compile/flat/flat_builder.hpp"

namespace gyre {

/// What is known of a value while a flat program is compiled: its elements if it is a constant, and else their
/// addresses, as int32.
struct FlatValue {
  Tensor tensor;
  bool is_constant = false;
};

/// A node at one step of the loops around it.
struct FlatInstance {
  /// For a sum that is fused with the multiplication before it, the two factors.
  std::vector<FlatValue> operands;
  Sizes dims;
  Sizes shape;
};

/// Lowers nodes that have no body. Throws `Error` for what a flat program cannot do, or for too much work.
class FlatLowering {
 public:
  explicit FlatLowering(int lanes) : builder_(lanes) {}

  /// Instances that do not depend on one another share their instructions.
  std::vector<FlatValue> lower(const Node& node, const std::vector<FlatInstance>& instances);

  FlatValue input(const Sizes& shape);
  void output(const FlatValue& value);
  /// Element `index` along the first axis, and the reverse.
  FlatValue element(const FlatValue& value, std::int64_t index);
  FlatValue stacked(const std::vector<FlatValue>& elements);

  /// Counts the work of compiling, in elements, against a limit.
  void spend(std::int64_t elements);
  FlatProgram finish() && { return std::move(builder_).finish(); }

 private:
  Tensor addresses(const FlatValue& value);
  /// Appends the addresses of `value`, broadcast to `shape`, with the axes in the given order.
  void append(Addresses& to, const FlatValue& value, const Sizes& shape, const Sizes& order = {});
  FlatValue folded(const Node& node, const FlatInstance& instance);
  std::optional<FlatValue> moved(const Node& node, const FlatInstance& instance);
  FlatValue scattered(const Node& node, const FlatInstance& instance);
  Addresses computed(const Node& node, const std::vector<const FlatInstance*>& instances);
  Addresses reduced(const Node& node, const std::vector<const FlatInstance*>& instances);
  Addresses multiplied(const Node& node, const std::vector<const FlatInstance*>& instances);
  Addresses multiplied_as_dots(const Node& node, const std::vector<const FlatInstance*>& instances);
  const std::vector<Tensor>& matrices_of(const Tensor& weights, bool is_transposed);

  FlatBuilder builder_;
  std::int64_t spent_ = 0;
  std::int64_t multiply_adds_ = 0;
  /// For each node, its latest constant instance: the next step's is usually the same.
  std::unordered_map<const Node*, std::pair<FlatInstance, FlatValue>> folded_;
  struct Matrices {
    Tensor weights;
    bool is_transposed;
    std::vector<Tensor> each;
  };
  std::unordered_multimap<const std::byte*, Matrices> matrices_;
};

}  // namespace gyre
