#pragma once

#include "gyre/core/graph.hpp"
#include "train/loop/cluster.hpp"

// Each rank carries the state of its own rows. A checkpoint holds all rows, so that any number of ranks can resume it.
namespace gyre {

bool is_carried(const Variable& variable);

/// The state of a whole batch of `rows`, on every rank.
Tensor gather_rows(const Variable& state, std::int64_t rows, Cluster& cluster);

/// Sets `state` to this rank's share of `whole`, and gives the rows of the whole.
std::int64_t set_own_rows(const Variable& state, const Tensor& whole, const Cluster& cluster);

}  // namespace gyre
