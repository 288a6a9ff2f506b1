#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/error.hpp"

// The syntax of a config's cell: `name = expression`, `return expression` or `penalty expression`.
namespace gyre {

constexpr int max_equation_nesting = 64;

struct Term {
  enum class Kind : std::uint8_t { number, name, text, call };
  /// An argument such as `size=16`. Its terms are those from `first` to `value`.
  struct Keyword {
    std::string name;
    std::size_t column = 0;
    std::size_t first = 0;
    std::size_t value = 0;
  };

  Kind kind = Kind::number;
  /// A name, the text in quotes, or the function that is called. An operator is a function named by its sign, a
  /// list is "[]", and a slice is "[:]" with the keywords "from" and "to".
  std::string word;
  double number = 0;
  /// Of a call: its index in the equation's terms for each argument.
  std::vector<std::size_t> arguments;
  std::vector<Keyword> keywords;
  /// From 1.
  std::size_t column = 0;
};

struct Equation {
  enum class Kind : std::uint8_t { assignment, output, penalty };

  Kind kind = Kind::assignment;
  std::string target;
  std::size_t target_column = 0;
  /// Each after its arguments, so the last is the value. Empty for a blank line or a comment.
  std::vector<Term> terms;
};

class EquationError : public Error {
 public:
  EquationError(std::size_t column, const std::string& problem) : Error(problem), column_(column) {}

  std::size_t column() const { return column_; }

 private:
  std::size_t column_;
};

bool is_identifier(std::string_view word);

// These throw `EquationError`.
Equation parse_equation(std::string_view line);
/// An expression alone, such as a size in a state's shape.
Equation parse_expression(std::string_view text);

}  // namespace gyre
