#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gyre {

/// Splits CSV text, whose lines end in a line feed, into rows of trimmed cells. It follows RFC 4180, but allows blanks
/// around a quoted cell, and takes a stray quote as text.
class RowParser {
 public:
  /// Gets each row that is not blank, without the blank cells at its end, and its width with them.
  using Take = std::function<void(std::span<const std::string> cells, std::size_t width)>;

  explicit RowParser(char delimiter) : delimiter_(delimiter) {}

  /// The text may be cut anywhere.
  void feed(std::string_view text, const Take& take);

  /// The line on which the present row began.
  std::int64_t line() const { return first_line_; }
  bool within_row() const { return first_line_ != line_; }

 private:
  enum class State : std::uint8_t { before_cell, unquoted, quoted, after_quote };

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
  std::size_t row_bytes_ = 0;
  std::int64_t line_ = 1;
  std::int64_t first_line_ = 1;
};

}  // namespace gyre
