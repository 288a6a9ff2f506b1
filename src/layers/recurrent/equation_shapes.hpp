#pragma once

#include <utility>

#include "layers/recurrent/equation_values.hpp"

// The shape of each function's result in a config's cell. A rule throws `Error` with the shapes and the remedy.
namespace gyre::shape_rule {

constexpr std::int64_t max_history_steps = 256;

ValueShape elementwise(const CellCall& call);
/// Works along the last axis, and keeps its size.
ValueShape along_last_axis(const CellCall& call);
ValueShape reduction(const CellCall& call);
ValueShape concat(const CellCall& call);
ValueShape slice(const CellCall& call);
ValueShape split_heads(const CellCall& call);
ValueShape join_heads(const CellCall& call);
ValueShape row(const CellCall& call);
ValueShape column(const CellCall& call);
ValueShape transpose(const CellCall& call);
ValueShape outer(const CellCall& call);
ValueShape product(const CellCall& call);

ValueShape list(const CellCall& call);
ValueShape range(const CellCall& call);
ValueShape matrix_exp(const CellCall& call);
ValueShape draw(const CellCall& call);

ValueShape dense(const CellCall& call);
ValueShape vector(const CellCall& call);
ValueShape matrix(const CellCall& call);
/// The first argument's shape, with a number as a vector of width 1.
ValueShape same(const CellCall& call);
ValueShape batch_norm(const CellCall& call);
ValueShape previous(const CellCall& call);

/// Where a slice begins and ends, from 0.
std::pair<std::int64_t, std::int64_t> slice_bounds(const CellCall& call);
/// How far back a call of `previous` looks.
std::int64_t steps_back(const CellCall& call);
/// The shape that `value` should have had, as a remedy.
std::string how_to_fit(const ValueShape& value, const ValueShape& wanted);

}  // namespace gyre::shape_rule
