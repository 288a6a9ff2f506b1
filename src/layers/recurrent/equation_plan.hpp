#pragma once

#include <functional>
#include <map>
#include <vector>

#include "layers/recurrent/equation_program.hpp"

namespace gyre {

/// A config's cell for inputs of known widths: the shape of every value, and the elements of those that need no data.
/// Making it finds every fault of shapes.
class CellPlan {
 public:
  /// The earlier values that `previous` keeps of one operation, as consecutive states with the latest first.
  struct History {
    ValueShape shape;
    std::int64_t steps = 0;
  };
  /// The present values of the parameter that an operation stands for.
  using ParameterValue = std::function<Tensor(std::size_t operation)>;

  /// With `only_states`, it stops before the first line.
  CellPlan(const CellProgram& program, Sizes input_widths, bool only_states = false);

  const Sizes& input_widths() const { return input_widths_; }
  const CellValue& value(std::size_t operation) const { return values_[operation]; }
  const std::map<std::size_t, History>& histories() const { return histories_; }

  /// What an operation's function is given, without tensors.
  CellCall call_of(std::size_t operation) const;
  /// The elements, in float64, of a value that does not vary.
  Tensor compute(std::size_t operation, const ParameterValue& parameter = {}, std::uint64_t seed = 0);
  /// The elements for an `init=` or `bias_init=` of an operation, for one head.
  Tensor start_value(std::size_t operation, const std::string& keyword, const ParameterValue& parameter,
                     std::uint64_t seed);
  /// Each layer and direction has other parameters.
  void forget_learned_values();

  /// Runs `action`, and reports its faults at the operation.
  void at(std::size_t operation, const std::function<void()>& action) const;

 private:
  void add(std::size_t operation, const ValueShape& parameter);
  void add_call(std::size_t operation, const ValueShape& parameter);
  void add_start(std::size_t operation, const std::string& keyword);
  void add_history(const CellCall& call, std::size_t operation);
  ValueShape state_shape(const CellProgram::DeclaredState& state) const;
  ValueShape parameter_shape(std::size_t operation, const std::string& keyword) const;
  CellValue used(const CellProgram::Use& use) const;
  void compute_call(std::size_t operation, std::uint64_t seed);
  void check_results() const;

  const CellProgram& program_;
  Sizes input_widths_;
  std::vector<CellValue> values_;
  std::map<std::size_t, History> histories_;
  std::int64_t history_steps_ = 0;
  /// Of the values that are computed when the cell is built.
  double computed_elements_ = 0;
};

}  // namespace gyre
