#pragma once

#include <map>
#include <string>
#include <vector>

#include "gyre/layers/recurrent.hpp"
#include "layers/recurrent/equations.hpp"

namespace gyre {

/// The config's "cell". Its constructor finds every fault but those of widths, which need the input's.
class EquationCell final : public RecurrentLayer {
 public:
  explicit EquationCell(const Options& options);

 private:
  /// What a name in quotes stands for.
  struct Part {
    std::string function;
    /// Null for a `vector`.
    Layer* layer = nullptr;
  };

  void declare_states();
  void check_names();
  void check_call(const Equation& equation, const Term& call);
  /// A number among the inputs of `dense` and its kin works, but was most likely meant as a size.
  void warn_of_numbers(std::size_t line) const;
  std::string point_at(std::size_t line, std::size_t column, const std::string& problem) const;
  void add_part(const Term& name, const std::string& function);
  [[noreturn]] void refuse(std::size_t line, std::size_t column, const std::string& problem) const;

  State step(const NeuralVariable& x, const State& state) override;
  NeuralVariable call(const Equation& equation, const Term& term, const State& values, const NeuralVariable& x);

  std::vector<std::string> state_names_;
  std::vector<std::string> lines_;
  std::vector<Equation> equations_;
  std::map<std::string, Part> parts_;
};

}  // namespace gyre
