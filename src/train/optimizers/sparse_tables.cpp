#include "train/optimizers/sparse_tables.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

/// A smaller table takes a dense step in less time than its rows take to sort.
constexpr std::int64_t least_sparse_rows = 2048;

/// The penalties and the average concern every row, and a GPU keeps the table in its own memory.
bool suits_sparse_update(const Variable& table, const TrainedGroup& group, const TrainOptions& settings,
                         const Hardware& hardware) {
  const Tensor values = table.value();
  return values.dtype() == float32 && values.size() > 0 && values.shape()[0] >= least_sparse_rows && group.l1 == 0 &&
         group.l2 == 0 && std::holds_alternative<NoAverage>(settings.average) &&
         hardware.device.kind == Device::Kind::cpu;
}

}  // namespace

SparseTables::SparseTables(const TrainOptions& settings, const Hardware& hardware, bool profile,
                           std::vector<TrainedGroup>& groups, const std::vector<Expr>& gradients) {
  const int threads = hardware.threads > 0 ? hardware.threads : default_threads();
  std::size_t next = 0;
  for (std::size_t index = 0; index < groups.size(); ++index) {
    TrainedGroup& group = groups[index];
    for (const Variable& parameter : std::exchange(group.parameters, {})) {
      const std::size_t position = next++;
      const bool is_sparse = !scattered_rows(gradients[position]).empty();
      if (is_sparse && suits_sparse_update(parameter, group, settings, hardware)) {
        tables_.push_back({{settings, parameter, group.weight_decay, threads}, index, position});
        continue;
      }
      if (is_sparse && settings.lazy_update) lazy_.insert(parameter.name());
      group.parameters.push_back(parameter);
    }
  }
  if (settings.lazy_update && tables_.empty() && lazy_.empty()) {
    fail<InputError>(
        "train.lazy_update: the model trains no table that is only looked up, such as an embedding's. A table that "
        "is tied to the output needs \"samples\" in the loss. Otherwise, remove the option.");
  }
  if (!tables_.empty()) compile_update(groups.size(), profile);
}

// As a function of its own, the update shows in a profile.
void SparseTables::compile_update(std::size_t groups, bool profile) {
  update_.run = [this](std::span<const Tensor* const> operands, Tensor& result) {
    for (Table& table : tables_) {
      table.optimizer.update(operands[0]->values<double>()[table.group], operands[1]->item<double>(),
                             operands[2]->item<double>());
    }
    result.mutable_values<float>()[0] = 0;
  };
  Graph graph;
  const std::vector<Expr> inputs{graph.input("rates", float64, {groups}), graph.input("norm", float64, {}),
                                 graph.input("number", float64, {})};
  function_ =
      compile(inputs, {call_on_host(update_, "optimizer of tables", inputs)}, {.threads = 1, .profile = profile});
}

Expr SparseTables::collect(std::vector<Expr>& gradients, bool measured) {
  if (tables_.empty()) return {};
  std::vector<Expr> operands;
  std::vector<SparseGradient*> sums;
  for (Table& table : tables_) {
    std::ranges::copy(scattered_rows(std::exchange(gradients[table.position], {})), std::back_inserter(operands));
    sums.resize(operands.size() / 2, &table.optimizer.gradient());
  }
  std::erase_if(gradients, [](const Expr& gradient) { return !gradient.defined(); });
  HostFunction& function = measured ? collect_and_measure_ : collect_;
  function.run = [this, measured, sums](std::span<const Tensor* const> values, Tensor& result) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i]->add(*values[2 * i], *values[2 * i + 1]);
    result.mutable_values<float>()[0] = measured ? sum_of_squares() : 0;
  };
  return call_on_host(function, "gradient of tables", operands);
}

void SparseTables::sum_over(Cluster& cluster) {
  for (Table& table : tables_) table.optimizer.gradient().sum_over(cluster);
}

float SparseTables::sum_of_squares() {
  double total = 0;
  for (Table& table : tables_) total += table.optimizer.gradient().sum_of_squares();
  return total > std::numeric_limits<float>::max() ? std::numeric_limits<float>::infinity() : static_cast<float>(total);
}

void SparseTables::clear() {
  for (Table& table : tables_) table.optimizer.gradient().clear();
}

void SparseTables::update(const std::vector<double>& rates, double norm, double number) {
  function_.call({Tensor::of(rates), norm, number});
}

std::vector<Variable> SparseTables::state() const {
  std::vector<Variable> variables;
  for (const Table& table : tables_) std::ranges::copy(table.optimizer.state(), std::back_inserter(variables));
  return variables;
}

}  // namespace gyre
