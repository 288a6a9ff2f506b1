#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/shuffled_order.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// What the built-in splits can do beyond `Split`, so that nothing is read that is not needed.
class RowSource {
 public:
  /// Some rows of a batch.
  struct Rows {
    std::int64_t begin = 0;
    std::int64_t end = 0;
    /// Whether they are padded only to the longest of themselves, and not of the whole batch.
    bool trimmed = false;
  };
  struct Steps {
    std::int64_t longest = 0;
    double mean = 0;
  };

  virtual ~RowSource() = default;

  /// The steps of each row of a batch, along its longest axis.
  virtual std::vector<std::int64_t> row_steps(std::int64_t epoch, std::int64_t index) const = 0;
  virtual Batch rows(std::int64_t epoch, std::int64_t index, const Rows& wanted) const = 0;
  /// Over all examples.
  virtual Steps steps() const = 0;
  /// Of the values that the batches are cut from. It is quick for a cache.
  virtual std::uint32_t checksum() const = 0;

  /// From now on, treats the split as small, whatever its size: it is shuffled by a list, and its checksum is that of
  /// its whole batches. That is for a run or a model whose checksums are of that kind. Call it before training.
  void treat_as_small() const {
    is_treated_as_small_ = true;
    order_.reset();
  }
  bool is_treated_as_small() const { return is_treated_as_small_; }

 protected:
  Batch all_rows(std::int64_t epoch, std::int64_t index) const {
    return rows(epoch, index, {0, std::ssize(row_steps(epoch, index))});
  }

  /// The example at a position of an epoch. `count` and `seed` are the same in each call.
  std::int64_t shuffled(std::int64_t count, std::uint64_t seed, std::int64_t epoch, std::int64_t position) const {
    if (!order_) order_.emplace(count, seed, is_treated_as_small_);
    return order_->at(epoch, position);
  }

 private:
  mutable bool is_treated_as_small_ = false;
  mutable std::optional<EpochOrder> order_;
};

}  // namespace gyre
