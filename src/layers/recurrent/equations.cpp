#include "layers/recurrent/equations.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_word_character(char c) { return is_letter(c) || is_digit(c); }

/// Recursive descent. Each rule gives the index of the term that it added last.
class Parser {
 public:
  explicit Parser(std::string_view line) : line_(line) {}

  Equation equation() {
    if (at_end()) return {};
    result_.target_column = column();
    if (!is_letter(peek())) refuse("a name, as in h = tanh(x)");
    result_.target = word();
    // No word is reserved: a cell may have a value called "return" or "penalty".
    if (!take("=")) {
      if (result_.target != "return" && result_.target != "penalty") refuse("=");
      result_.kind = result_.target == "return" ? Equation::Kind::output : Equation::Kind::penalty;
    }
    return expression();
  }

  Equation expression() {
    comparison();
    if (!at_end()) refuse("an operator or the end of the line");
    return std::move(result_);
  }

 private:
  using Rule = std::size_t (Parser::*)();

  char peek() {
    position_ = std::min(line_.find_first_not_of(" \t\r\n", position_), line_.size());
    return position_ < line_.size() ? line_[position_] : '#';
  }
  bool at_end() { return peek() == '#'; }
  std::size_t column() {
    peek();
    return position_ + 1;
  }

  bool take(std::string_view sign) {
    if (at_end() || !line_.substr(position_).starts_with(sign)) return false;
    position_ += sign.size();
    return true;
  }

  [[noreturn]] void refuse(const char* expected) {
    const char found = peek();
    const bool printable = found > ' ' && found <= '~';
    throw EquationError(column(), message("expected ", expected, ", but ",
                                          at_end()    ? "the line ends"
                                          : printable ? message("found ", found)
                                                      : "found a character that is not plain ASCII"));
  }

  std::string word() {
    const std::size_t start = position_;
    while (position_ < line_.size() && is_word_character(line_[position_])) ++position_;
    return std::string(line_.substr(start, position_ - start));
  }

  std::size_t add(Term term) {
    result_.terms.push_back(std::move(term));
    return result_.terms.size() - 1;
  }

  std::size_t call(std::string_view function, std::vector<std::size_t> arguments, std::size_t at) {
    return add(
        {.kind = Term::Kind::call, .word = std::string(function), .arguments = std::move(arguments), .column = at});
  }

  std::size_t joined(Rule operand, std::initializer_list<std::string_view> signs, bool repeats = true) {
    std::size_t left = (this->*operand)();
    for (bool more = true; more; more = repeats) {
      const std::size_t at = column();
      const auto* sign = std::ranges::find_if(signs, [&](std::string_view candidate) { return take(candidate); });
      if (sign == signs.end()) break;
      left = call(*sign, {left, (this->*operand)()}, at);
    }
    return left;
  }

  std::size_t comparison() { return joined(&Parser::sum, {"<=", ">=", "<", ">"}, false); }
  std::size_t sum() { return joined(&Parser::product, {"+", "-"}); }
  std::size_t product() { return joined(&Parser::factor, {"*", "//", "/", "@"}); }

  /// All recursion passes through here.
  std::size_t factor() {
    const std::size_t at = column();
    if (++depth_ > max_equation_nesting) {
      throw EquationError(at, message("this is nested more than ", max_equation_nesting, " deep; split the line"));
    }
    const std::size_t term = take("-") ? call("negate", {factor()}, at) : take("+") ? factor() : power();
    --depth_;
    return term;
  }

  std::size_t power() {
    std::size_t base = primary();
    while (peek() == '[') base = slice_of(base);
    const std::size_t at = column();
    return take("^") || take("**") ? call("pow", {base, factor()}, at) : base;
  }

  Term::Keyword keyword(std::string name, std::size_t at) {
    const std::size_t first = result_.terms.size();
    return {std::move(name), at, first, comparison()};
  }

  std::size_t slice_of(std::size_t value) {
    Term slice{.kind = Term::Kind::call, .word = "[:]", .arguments = {value}, .column = column()};
    take("[");
    if (peek() != ':') slice.keywords.push_back(keyword("from", column()));
    if (!take(":")) refuse(": in this slice, as in a[0:1]");
    if (peek() != ']') slice.keywords.push_back(keyword("to", column()));
    if (!take("]")) refuse("an operator or ]");
    return add(std::move(slice));
  }

  std::size_t list() {
    Term list{.kind = Term::Kind::call, .word = "[]", .column = column()};
    take("[");
    list.arguments.push_back(comparison());
    while (take(",")) list.arguments.push_back(comparison());
    if (!take("]")) refuse("an operator, a comma or ]");
    return add(std::move(list));
  }

  /// One argument, with or without a keyword.
  void add_argument(Term& call) {
    const std::size_t at = column();
    const std::string name = is_letter(peek()) ? word() : "";
    if (!name.empty() && take("=")) {
      call.keywords.push_back(keyword(name, at));
      return;
    }
    position_ = at - 1;
    if (!call.keywords.empty()) throw EquationError(at, "put this before the arguments that have a keyword");
    call.arguments.push_back(comparison());
  }

  std::size_t primary() {
    const std::size_t at = column();
    const char first = peek();
    if (is_digit(first) || first == '.') return number();
    if (first == '\'' || first == '"') return text();
    if (first == '[') return list();
    if (take("(")) {
      const std::size_t inner = comparison();
      if (!take(")")) refuse("an operator or )");
      return inner;
    }
    if (!is_letter(first)) refuse("a name, a number or (");
    const std::string name = word();
    if (!take("(")) return add({.kind = Term::Kind::name, .word = name, .column = at});
    Term term{.kind = Term::Kind::call, .word = name, .column = at};
    for (bool is_first = true; !take(")"); is_first = false) {
      if (!is_first && !take(",")) refuse("an operator, a comma or )");
      add_argument(term);
    }
    return add(std::move(term));
  }

  std::size_t number() {
    Term term{.kind = Term::Kind::number, .column = column()};
    const auto [end, error] = std::from_chars(line_.data() + position_, line_.data() + line_.size(), term.number);
    if (error != std::errc() || !std::isfinite(static_cast<float>(term.number))) {
      throw EquationError(term.column, "this is not a number within the range of float32");
    }
    position_ = static_cast<std::size_t>(end - line_.data());
    return add(std::move(term));
  }

  std::size_t text() {
    const std::size_t at = column();
    const std::size_t end = line_.find(line_[position_], at);
    if (end == std::string_view::npos) throw EquationError(at, "this quote is never closed");
    position_ = end + 1;
    return add({.kind = Term::Kind::text, .word = std::string(line_.substr(at, end - at)), .column = at});
  }

  std::string_view line_;
  std::size_t position_ = 0;
  int depth_ = 0;
  Equation result_;
};

}  // namespace

bool is_identifier(std::string_view word) {
  return !word.empty() && is_letter(word[0]) && std::ranges::all_of(word, is_word_character);
}

Equation parse_equation(std::string_view line) { return Parser(line).equation(); }

Equation parse_expression(std::string_view text) { return Parser(text).expression(); }

}  // namespace gyre
