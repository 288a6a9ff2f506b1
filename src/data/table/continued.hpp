#pragma once

#include <vector>

#include "data/table/prepared.hpp"

namespace gyre {

/// Joins each series to the one of the same name in the files before. The table's files come in stages, such as those
/// of training and those of the test, and `stages` has the stage of each, counted from 0. Returns 1 for each row of
/// the last stage, and 0 for the others.
RowParts join_continued_series(DataTable& table, const std::vector<std::size_t>& stages, const TableOptions& options,
                               const Warn& warn);

}  // namespace gyre
