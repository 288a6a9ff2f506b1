#pragma once

#include "data/table/options.hpp"
#include "data/warn.hpp"

// Files with a series in each row. They are handed on as `read_csv` would hand on a table with a row for each value:
// its columns are those of the file that hold no values, then the time if the options name one, and then the value.
namespace gyre {

SkippedLines read_wide(const std::string& path, const TableOptions& options, const Warn& warn,
                       const TakeHeader& take_header, const TakeRow& take_row);

/// Whether the name ends in .tsf, the format of the Monash forecasting archive.
bool names_tsf(const std::string& path);

/// Whether the header of a wide table has times for its names.
bool holds_times(std::span<const std::string> header, const std::string& time_format);

}  // namespace gyre
