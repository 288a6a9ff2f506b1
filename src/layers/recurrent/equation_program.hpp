#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/options.hpp"
#include "layers/recurrent/equation_functions.hpp"
#include "layers/recurrent/equations.hpp"

namespace gyre {

/// A config's cell as a list of operations, with every name resolved. Reading it finds each fault that needs no shapes.
struct CellProgram {
  /// A line of "step", or a size in "state".
  struct Source {
    /// Within the layer's options.
    std::string path;
    std::string text;
    /// From 1, or 0 for a size.
    std::size_t line = 0;
  };

  /// An operation's result, where it is used.
  struct Use {
    std::size_t operation = 0;
    std::size_t source = 0;
    std::size_t column = 0;
  };

  /// An `init=` or `bias_init=`. The operations from `first` up to `end` serve only this.
  struct Start {
    std::size_t first = 0;
    std::size_t end = 0;
    Use value;
  };

  struct Operation {
    enum class Kind : std::uint8_t { number, input_size, input, state, call };

    Kind kind = Kind::number;
    std::size_t source = 0;
    std::size_t column = 0;
    double number = 0;
    /// Which input or state.
    std::size_t index = 0;

    const EquationFunction* function = nullptr;
    /// The name in quotes.
    std::string name;
    std::vector<Use> arguments;
    std::map<std::string, Use> keywords;
    std::map<std::string, Start> starts;
    bool frozen = false;
    bool within_start = false;
  };

  struct DeclaredState {
    std::string name;
    bool per_head = false;
    std::vector<Use> sizes;
    /// Its value before the step, and after it.
    std::size_t operation = 0;
    Use next;
  };

  /// Throws `InputError`.
  CellProgram(const Options& of, std::int64_t units);

  /// The problem with its line, its column and a picture of both.
  std::string point_at(std::size_t source, std::size_t column, const std::string& problem) const;
  [[noreturn]] void refuse(std::size_t source, std::size_t column, const std::string& problem) const;

  Options options;
  std::int64_t size;
  std::int64_t heads;
  std::vector<std::string> arguments;
  std::vector<Source> sources;
  /// Each after those that it uses.
  std::vector<Operation> operations;
  std::vector<DeclaredState> states;
  /// Without it, the first state is the output.
  std::optional<Use> output;
  std::vector<Use> penalties;
  /// The value that each name has after the last line.
  std::map<std::string, Use> named;
};

}  // namespace gyre
