#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/table/seasons.hpp"
#include "data/table_split.hpp"

namespace gyre {

/// A reader that can give the examples of a forecast past the end of its data.
class FutureReader {
 public:
  virtual ~FutureReader() = default;

  /// One example for each series of `paths`, each of which continues those before it. A series that has none is an
  /// error, or with `partial` a warning.
  virtual std::shared_ptr<const TableSplit> read_future(const std::vector<std::string>& paths, bool partial,
                                                        const DataContext& context) const = 0;
};

/// For each series, the window that ends at its last observed row. `partial` is as above.
std::vector<TableWindow> last_windows(const PreparedTable& data, const TableOptions& options, bool partial,
                                      const Warn& warn);

}  // namespace gyre
