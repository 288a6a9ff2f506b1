#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "core/ops/host_call.hpp"
#include "runtime/hardware.hpp"
#include "train/optimizers/table_optimizer.hpp"

namespace gyre {

/// The large tables of a model that are only looked up. Their gradients never take the shape of the table: a training
/// step's graph hands the rows to the host, and they are summed, measured and applied from there.
class SparseTables {
 public:
  /// Takes those tables out of `groups`, which stay, even if empty. `gradients` are in the order of
  /// `parameters_of(groups)`. Throws if `lazy_update` would have no effect.
  SparseTables(const TrainOptions& settings, const Hardware& hardware, bool profile, std::vector<TrainedGroup>& groups,
               const std::vector<Expr>& gradients);
  SparseTables(const SparseTables&) = delete;
  SparseTables& operator=(const SparseTables&) = delete;
  ~SparseTables() = default;

  bool empty() const { return tables_.empty(); }
  /// For `OptimizerSetup::lazy`: the tables that were left in the groups.
  const std::set<std::string>& lazy() const { return lazy_; }

  /// Takes the tables' entries out of `gradients`, which are like the constructor's. Computing the result adds them to
  /// the tables' gradients. It is `sum_of_squares` with `measured`, and else zero; undefined if there is no table.
  Expr collect(std::vector<Expr>& gradients, bool measured);
  /// Makes a `collect` that is not measured do nothing, or work again.
  void ignore_batches(bool ignore) { collect_.enabled = !ignore; }
  void sum_over(Cluster& cluster);
  /// Infinite beyond float32, as a dense gradient's is.
  float sum_of_squares();
  void clear();

  /// `rates` has one for each group; see `TableOptimizer::update`.
  void update(const std::vector<double>& rates, double norm, double number);

  std::vector<Variable> state() const;
  /// What `update` runs, for a profile.
  const Function& function() const { return function_; }

 private:
  struct Table {
    TableOptimizer optimizer;
    std::size_t group;
    /// Among the gradients.
    std::size_t position;
  };

  void compile_update(std::size_t groups, bool profile);

  std::deque<Table> tables_;
  std::set<std::string> lazy_;
  HostFunction collect_;
  HostFunction collect_and_measure_;
  HostFunction update_;
  Function function_;
};

}  // namespace gyre
