#pragma once

#include <memory>

#include "data/table/seasons.hpp"
#include "data/table_split.hpp"

namespace gyre {

/// The model's input and target, with their scalers.
Signature table_signature(const TableOptions& options, const TableFit& fit, bool allows_float64);

/// The windows whose targets lie in one part of a table, cut on demand. Their inputs may reach back into earlier parts.
/// With a seed, they are for training.
std::shared_ptr<const Split> table_windows(std::shared_ptr<const PreparedTable> data, const TableOptions& options,
                                           std::uint8_t part, Reader::Purpose purpose, bool allows_float64,
                                           std::optional<std::uint64_t> seed = {});

/// These windows alone, to predict from.
std::shared_ptr<const TableSplit> chosen_windows(std::shared_ptr<const PreparedTable> data, const TableOptions& options,
                                                 bool allows_float64, const std::vector<TableWindow>& windows);

}  // namespace gyre
