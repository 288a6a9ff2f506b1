#include "train/loop/carried_rows.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/graph/graph_state.hpp"
#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// False for state that all rows share, such as a count of the steps.
bool has_rows(const Variable& state) { return !std::ranges::all_of(state.stored().shape(), &Dim::is_constant); }

std::size_t batch_axis(const Variable& state) {
  const Expr value = state.stored();
  const auto axis = std::ranges::find(value.shape(), value.graph().size("batch"));
  if (axis == value.shape().end()) fail("The carried state ", state.name(), " has no batch axis");
  return static_cast<std::size_t>(axis - value.shape().begin());
}

/// Copies `count` rows along `axis` between two float64 tensors.
void copy_rows(const Tensor& from, std::int64_t from_row, Tensor& to, std::int64_t to_row, std::size_t axis,
               std::int64_t count) {
  const auto product = [](auto first, auto last) {
    return std::accumulate(first, last, std::int64_t{1}, std::multiplies<>());
  };
  const auto position = from.shape().begin() + static_cast<std::ptrdiff_t>(axis);
  const std::int64_t blocks = product(from.shape().begin(), position);
  const std::int64_t row_size = product(position + 1, from.shape().end());
  for (std::int64_t block = 0; block < blocks; ++block) {
    std::copy_n(from.values<double>().begin() + (block * from.shape()[axis] + from_row) * row_size, count * row_size,
                to.mutable_values<double>().begin() + (block * to.shape()[axis] + to_row) * row_size);
  }
}

Tensor zeros_with_rows(const Variable& state, std::size_t axis, std::int64_t rows) {
  const Shape shape = state.stored().shape();
  Sizes sizes;
  for (std::size_t i = 0; i < shape.size(); ++i) sizes.push_back(i == axis ? rows : shape[i].value());
  return Tensor::zeros(float64, sizes);
}

}  // namespace

bool is_carried(const Variable& variable) { return VariableState::of(variable).carried; }

Tensor gather_rows(const Variable& state, std::int64_t rows, Cluster& cluster) {
  if (cluster.size() == 1 || !has_rows(state)) return state.value();
  const std::size_t axis = batch_axis(state);
  const Cluster::Rows own = cluster.share_of(rows);
  Tensor whole = zeros_with_rows(state, axis, rows);
  if (own.begin < own.end) copy_rows(state.value().cast(float64), 0, whole, own.begin, axis, own.end - own.begin);
  cluster.sum(whole.mutable_values<double>());
  return whole.cast(state.stored().dtype());
}

std::int64_t set_own_rows(const Variable& state, const Tensor& whole, const Cluster& cluster) {
  // This checks the shape.
  state.set(whole);
  if (!has_rows(state)) return 0;
  const std::size_t axis = batch_axis(state);
  const std::int64_t rows = whole.shape()[axis];
  const Cluster::Rows own = cluster.share_of(rows);
  if (own.begin == own.end) {
    // Such a rank computes on a row that stands in for its own.
    state.reset();
    return rows;
  }
  Tensor share = zeros_with_rows(state, axis, own.end - own.begin);
  copy_rows(whole.cast(float64), own.begin, share, 0, axis, own.end - own.begin);
  state.set(share.cast(whole.dtype()));
  return rows;
}

}  // namespace gyre
