#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/error.hpp"

namespace gyre {

/// Splits CSV text, whose lines end in a line feed, into rows of trimmed cells. It follows RFC 4180, but allows blanks
/// around a quoted cell, and takes a stray quote as text.
class RowParser {
 public:
  /// Gets each row without the blank cells at its end, and its width with them. That of an empty line is 0.
  using Take = std::function<void(std::span<const std::string> cells, std::size_t width)>;

  struct RowTooLong : InputError {
    using InputError::InputError;
  };

  /// As the delimiter, stands for any run of spaces and tabs. No text holds this character.
  static constexpr char white_space = '\0';

  explicit RowParser(char delimiter) : delimiter_(delimiter) {}

  /// The text may be cut anywhere.
  void feed(std::string_view text, const Take& take);

  /// The line on which the present row began.
  std::int64_t line() const { return first_line_; }
  bool starts_quoted() const { return starts_quoted_; }
  bool within_row() const { return first_line_ != line_; }

 private:
  enum class State : std::uint8_t { before_cell, unquoted, quoted, after_quote };

  bool ends_cell(char character) const;
  void add(char character);
  void end_cell();
  void end_row(const Take& take);

  char delimiter_;
  State state_ = State::before_cell;
  std::string cell_;
  /// Where in `cell_` the quote is that may have closed it.
  std::size_t quote_ = 0;
  std::vector<std::string> cells_;
  std::size_t count_ = 0;
  bool starts_quoted_ = false;
  std::size_t row_bytes_ = 0;
  std::int64_t line_ = 1;
  std::int64_t first_line_ = 1;
};

}  // namespace gyre
