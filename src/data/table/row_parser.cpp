#include "data/table/row_parser.hpp"

#include "core/messages/message.hpp"
#include "data/table/cells.hpp"

namespace gyre {
namespace {

constexpr std::size_t max_row_bytes = 1 << 24;

bool is_blank(char character) { return character == ' ' || character == '\t'; }

}  // namespace

void RowParser::feed(std::string_view text, const Take& take) {
  for (const char character : text) {
    if (++row_bytes_ > max_row_bytes) fail<RowTooLong>("the row is longer than 16 MiB; is a quote left open?");
    if (character == '\n') ++line_;
    if (!ends_cell(character)) {
      add(character);
      continue;
    }
    if (delimiter_ != white_space || state_ != State::before_cell) end_cell();
    if (character == '\n') end_row(take);
  }
}

bool RowParser::ends_cell(char character) const {
  if (state_ == State::quoted) return false;
  return character == delimiter_ || character == '\n' || (delimiter_ == white_space && is_blank(character));
}

void RowParser::add(char character) {
  switch (state_) {
    case State::before_cell:
      if (is_blank(character)) return;
      state_ = character == '"' ? State::quoted : State::unquoted;
      if (state_ == State::unquoted) break;
      starts_quoted_ = starts_quoted_ || count_ == 0;
      return;
    case State::unquoted:
      break;
    case State::quoted:
      if (character == '"') state_ = State::after_quote;
      quote_ = cell_.size();
      break;
    case State::after_quote:
      if (character == '"' && quote_ + 1 == cell_.size()) {
        state_ = State::quoted;
        return;
      }
      if (character == '"') {
        quote_ = cell_.size();
      } else if (!is_blank(character)) {
        state_ = State::quoted;
      }
      break;
  }
  cell_ += character;
}

void RowParser::end_cell() {
  if (state_ == State::after_quote) cell_.resize(quote_);
  if (count_ == cells_.size()) cells_.emplace_back();
  cells_[count_++] = trimmed(cell_);
  cell_.clear();
  state_ = State::before_cell;
}

void RowParser::end_row(const Take& take) {
  std::size_t filled = count_;
  while (filled > 0 && cells_[filled - 1].empty()) --filled;
  take(std::span(cells_).first(filled), filled == 0 && count_ == 1 && !starts_quoted_ ? 0 : count_);
  starts_quoted_ = false;
  count_ = row_bytes_ = 0;
  first_line_ = line_;
}

}  // namespace gyre
