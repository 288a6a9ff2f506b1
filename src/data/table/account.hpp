#pragma once

#include "data/table/prepared.hpp"

// Tells what became of a table's rows and columns. What loses data is a warning, and the rest is in the summary.
namespace gyre {

/// Such as `"a", "b", "c" and 7 more`.
std::string first_names(const std::vector<std::string>& names, std::size_t most = 5);

/// Such as "read 236 rows of prices.csv: 1 series, from ...".
std::string summary_of(const PreparedTable& data, const TableOptions& options);

/// Names the series and stretches that are too short for a window, and, for a forecast, those that so get none past
/// their end.
void warn_of_short_runs(const PreparedTable& data, const TableOptions& options, Reader::Purpose purpose,
                        const Warn& warn);

}  // namespace gyre
