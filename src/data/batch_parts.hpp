#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "gyre/data/reader.hpp"

// A batch is padded to its longest row, so one long row among short ones would cost as much as if all were long. Such a
// batch is taken in parts: consecutive rows of similar length, each padded on its own. The rows keep their order and
// their numbers, on which random draws depend.
namespace gyre {

struct BatchPart {
  /// In the whole batch.
  std::int64_t first_row = 0;
  Batch batch;
};

/// The rows of a batch that one process takes.
struct BatchShare {
  /// Of the whole batch.
  std::int64_t all_rows = 0;
  /// Empty if it takes none.
  std::vector<BatchPart> parts;
};

struct ShareOptions {
  /// Whether a very ragged batch may be cut into parts.
  bool in_parts = true;
  /// Given the number of rows, the first to take and the one after the last. By default, all.
  std::function<std::pair<std::int64_t, std::int64_t>(std::int64_t rows)> own_rows{};
};

/// Of a built-in split, reads no other rows.
BatchShare share_of_batch(const Split& split, const Signature& signature, std::int64_t epoch, std::int64_t index,
                          const ShareOptions& options = {});

/// Calls `take` with every part of every batch of the first epoch, in order.
void for_each_part(const Split& split, const Signature& signature, const std::function<void(const Batch&)>& take);
/// The same, until it returns false.
void for_parts_while(const Split& split, const Signature& signature, const std::function<bool(const Batch&)>& take);

/// Whether the model is told all lengths, and needs no rows of the batch before.
bool allows_parts(const Signature& signature);

/// Whether it is a built-in split whose whole batches could take far more memory than its real steps.
bool may_need_parts(const Split& split, const Signature& signature);

/// Where the parts of rows with these steps begin, and where the last ends.
std::vector<std::int64_t> part_borders(std::span<const std::int64_t> steps);

/// Whether it is a built-in split that would take more than a moment to go through.
bool is_large(const Split& split, const Signature& signature);

}  // namespace gyre
