#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "core/graph/node.hpp"
#include "core/graph/tensor_storage.hpp"

namespace gyre::cpu {

/// Where a workspace keeps one value.
struct Slot {
  Tensor tensor;
  /// Changes whenever the value may have, which tells packed weights that they are stale.
  std::uint64_t stamp = 0;
  /// The memory is another's: an input's, a variable's, or that of the value which this is a view of.
  bool borrows = false;
};

/// A `Dim` bound to the slots of the integers that it is made of. Calling it gives its current value.
class Size {
 public:
  std::int64_t operator()() const { return terms_.empty() ? constant_ : evaluate(); }

 private:
  friend class Slots;

  struct Term {
    std::int64_t factor;
    std::vector<const Slot*> atoms;
  };

  std::int64_t evaluate() const;

  std::int64_t constant_ = 0;
  std::vector<Term> terms_;
};

/// Likewise a shape.
class Extents {
 public:
  Extents() = default;
  explicit Extents(std::vector<Size> sizes) : sizes_(std::move(sizes)), values_(sizes_.size()) {}

  /// Valid until the next call.
  std::span<std::int64_t> operator()() {
    for (std::size_t axis = 0; axis < sizes_.size(); ++axis) values_[axis] = sizes_[axis]();
    return values_;
  }

 private:
  std::vector<Size> sizes_;
  Sizes values_;
};

/// A workspace's values and their memory. A small value keeps its own; large ones share a pool.
class Slots {
 public:
  Slot& operator[](const Expr& x);
  Size size(const Dim& dim);
  Extents extents(const Shape& shape);

  /// Makes room for a new value.
  void prepare(Slot& slot, DType dtype, std::span<const std::int64_t> shape);
  void touch(Slot& slot) { slot.stamp = ++clock_; }
  /// Gives `to` the value of `from`; with `take`, its very memory.
  void hand_over(Slot& to, Slot& from, bool take);

  /// The value is no longer needed.
  void release(Slot& slot) {
    if (TensorStorage::capacity(slot.tensor) > small_bytes) {
      recycle(slot.tensor);
    } else if (slot.borrows) {
      TensorStorage::drop_memory(slot.tensor);
    }
  }
  void recycle(Tensor& tensor);
  /// After a run that had to allocate, frees the memory that the run had no use for.
  void finish_run();

 private:
  static constexpr std::size_t small_bytes = 16384;

  struct Spare {
    Tensor memory;
    std::uint64_t run = 0;
  };

  std::unordered_map<Expr, Slot> slots_;
  std::vector<Spare> pool_;
  std::uint64_t clock_ = 0;
  std::uint64_t run_ = 0;
  bool allocated_ = false;
};

/// A size of what has already been computed may be read at any later time, so integer scalars are never released.
inline bool is_integer_scalar(const Expr& x) { return x.rank() == 0 && is_integer(x.dtype()) && !type_of(x).array; }

}  // namespace gyre::cpu
