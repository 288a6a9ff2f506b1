#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gyre/layers/recurrent.hpp"
#include "layers/recurrent/equation_plan.hpp"

namespace gyre {

/// The config's "cell". Its lines are parsed (`Equation`) and their names resolved (`CellProgram`) in the constructor.
/// Shapes follow once the inputs' widths are known (`CellPlan`), and `step` builds the graph.
class EquationCell final : public RecurrentLayer {
 public:
  explicit EquationCell(const Options& options);

 private:
  void adapt_to(const std::vector<Sizes>& inputs) override;
  State step(const NeuralVariable& x, const State& state) override;

  CellPlan& plan_for(const Sizes& input_widths);
  /// Whether this is the first state and the output, which is kept as one vector even if it has heads.
  bool is_output(std::size_t state) const { return state == 0 && !program_.output; }

  // These serve the step that is being traced.
  CellValue value_of(std::size_t operation);
  NeuralVariable rows_of(std::size_t operation, const ValueShape& shape);
  NeuralVariable call(std::size_t operation, const State& state);
  NeuralVariable earlier_value(std::size_t operation, const State& state) const;
  NeuralVariable dense(std::size_t operation);
  NeuralVariable norm(std::size_t operation);
  NeuralVariable own_parameter(std::size_t operation);
  /// What `step` returns: the output, the new states and the new history.
  State results(const State& state);
  /// Empty if the operation has no such keyword.
  Initializer initializer_of(std::size_t operation, const std::string& keyword);

  CellProgram program_;
  /// The layers that normalise, by their names in quotes.
  std::map<std::string, Layer*> norms_;
  std::optional<CellPlan> plan_;
  /// Of the step that is being traced: its first input, and each operation's result.
  NeuralVariable x_;
  std::vector<NeuralVariable> tensors_;
};

}  // namespace gyre
