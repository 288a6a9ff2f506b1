#include "train/optimizers/table_optimizer.hpp"

#include <algorithm>
#include <exception>
#include <numeric>

#include "core/graph/graph_state.hpp"
#include "core/graph/tensor_storage.hpp"
#include "runtime/cpu/parallel.hpp"
#include "train/optimizers/optimizer.hpp"
#include "train/optimizers/update_rule.hpp"

namespace gyre {
namespace {

/// Adam's seven blocks of this many numbers stay in the second-level cache.
constexpr std::int64_t block_size = 4096;

/// The step of a block of weights, whose state is among the inputs and the results.
class BlockStep final : public UpdateRule {
 public:
  using UpdateRule::UpdateRule;

  struct State {
    std::string name;
    double initial;
    Expr before;
    Expr after;
  };
  std::vector<State> states;

 private:
  Expr state(const std::string& name, double initial) override {
    const Expr before = weights().graph().input(name, float32, {weights().shape(0)});
    states.push_back({name, initial, before, before});
    return before;
  }

  Expr write(const Expr& old, const Expr& value) override {
    return std::ranges::find_if(states, [&](const State& known) { return known.before.is(old); })->after = value;
  }
};

std::uint64_t sum_of_versions(std::span<const Variable> variables) {
  std::uint64_t total = 0;
  for (const Variable& variable : variables) total += VariableState::of(variable).version;
  return total;
}

/// Calls `copy(position, row, count)` for each run of consecutive rows.
template <class Copy>
void for_each_run_of_rows(std::span<const std::int64_t> rows, const Copy& copy) {
  for (std::size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
    for (end = begin + 1; end < rows.size() && rows[end] == rows[end - 1] + 1;) ++end;
    copy(static_cast<std::int64_t>(begin), rows[begin], static_cast<std::int64_t>(end - begin));
  }
}

}  // namespace

TableOptimizer::TableOptimizer(const TrainOptions& settings, const Variable& table, double weight_decay, int threads)
    : tensors_{table},
      row_count_(table.value().shape()[0]),
      width_(table.value().size() / row_count_),
      block_rows_(std::max<std::int64_t>(1, block_size / width_)),
      remembers_rows_(!settings.lazy_update && (weight_decay != 0 || !rests_without_gradient(settings.optimizer))),
      threads_(threads),
      gradient_(row_count_, width_) {
  Graph graph;
  const Expr weights = graph.input("weights", float32, {block_rows_ * width_});
  const Expr gradient = graph.input("gradient", float32, {block_rows_ * width_});
  const Expr rate = graph.input("rate", float64, {});
  const Expr norm = graph.input("norm", float64, {});
  const Expr number = graph.input("number", float64, {});
  BlockStep step(weights, number, rate, weight_decay);
  std::vector<Expr> inputs{weights};
  std::vector<Expr> results{
      step.new_weights(settings.optimizer, clipped(settings, gradient, clip_scale(settings, norm)))};
  for (const BlockStep::State& state : step.states) {
    inputs.push_back(state.before);
    results.push_back(state.after);
    initial_state_.push_back(static_cast<float>(state.initial));
    tensors_.push_back(fresh_state(table.stored().graph(), state_name(OptimizerSetup().state_prefix, state.name, table),
                                   Tensor::full(float32, table.value().shape(), state.initial)));
  }
  inputs.insert(inputs.end(), {gradient, rate, norm, number});
  rule_ = compile(inputs, results, {.threads = 1});

  known_version_ = sum_of_versions(state());
  if (remembers_rows_ && weight_decay != 0) {
    rows_.resize(static_cast<std::size_t>(row_count_));
    std::iota(rows_.begin(), rows_.end(), 0);
  }
}

void TableOptimizer::find_rows_with_state() {
  std::vector<Tensor> values;
  for (const Variable& variable : state()) values.push_back(variable.value());
  rows_.clear();
  for (std::int64_t row = 0; row < row_count_; ++row) {
    bool has_state = false;
    for (std::size_t i = 0; i < values.size() && !has_state; ++i) {
      const float* first = elements<float>(values[i]) + row * width_;
      has_state = std::any_of(first, first + width_, [&](float value) { return value != initial_state_[i]; });
    }
    if (has_state) rows_.push_back(row);
  }
}

const std::vector<std::int64_t>& TableOptimizer::rows_to_update() {
  if (!remembers_rows_) rows_.clear();
  if (std::ssize(rows_) == row_count_) return rows_;
  if (remembers_rows_ && known_version_ != sum_of_versions(state())) find_rows_with_state();
  std::vector<std::int64_t> added = gradient_.rows_not_zero();
  std::erase_if(added, [&](std::int64_t row) { return std::ranges::binary_search(rows_, row); });
  std::ranges::sort(added);
  const auto middle = rows_.insert(rows_.end(), added.begin(), added.end());
  std::ranges::inplace_merge(rows_, middle);
  return rows_;
}

// The end of a block that is not full keeps earlier rows, whose results are not read.
void TableOptimizer::update_block(Caller& block, std::span<float* const> tensors,
                                  std::span<const std::int64_t> rows) const {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    for_each_run_of_rows(rows, [&](std::int64_t position, std::int64_t row, std::int64_t count) {
      std::copy_n(tensors[i] + row * width_, count * width_, elements<float>(block.input(i)) + position * width_);
    });
  }
  float* gradient = elements<float>(block.input(tensors.size()));
  std::fill_n(gradient, std::ssize(rows) * width_, 0.0F);
  for (const std::int64_t row : rows) {
    std::ranges::copy(gradient_.row(row), gradient);
    gradient += width_;
  }
  block.run();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    for_each_run_of_rows(rows, [&](std::int64_t position, std::int64_t row, std::int64_t count) {
      std::copy_n(elements<float>(block.output(i)) + position * width_, count * width_, tensors[i] + row * width_);
    });
  }
}

void TableOptimizer::update(double rate, double norm, double number) {
  const std::span<const std::int64_t> rows = rows_to_update();
  std::vector<float*> tensors;
  for (const Variable& variable : tensors_) {
    VariableState& stored = VariableState::of(variable);
    stored.fetch();
    // This copies a tensor that something else still holds, such as the best weights.
    tensors.push_back(stored.value.mutable_values<float>().data());
    stored.note_change();
  }
  known_version_ = sum_of_versions(state());

  constexpr double cycles_per_weight = 4;
  const std::int64_t count = std::ssize(rows);
  const int parts = cpu::useful_threads(cycles_per_weight * static_cast<double>(count * width_), threads_);
  while (std::ssize(blocks_) < parts) blocks_.emplace_back(rule_);
  std::vector<std::exception_ptr> failures(static_cast<std::size_t>(parts));
  cpu::in_parallel(parts, [&](int part) {
    Caller& block = blocks_[static_cast<std::size_t>(part)];
    std::size_t input = tensors.size();
    for (const double scalar : {rate, norm, number}) *elements<double>(block.input(++input)) = scalar;
    const std::int64_t end = cpu::part_begin(count, part + 1, parts, block_rows_);
    try {
      for (std::int64_t begin = cpu::part_begin(count, part, parts, block_rows_); begin < end; begin += block_rows_)
        update_block(block, tensors, {rows.begin() + begin, rows.begin() + std::min(end, begin + block_rows_)});
    } catch (...) {
      failures[static_cast<std::size_t>(part)] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace gyre
