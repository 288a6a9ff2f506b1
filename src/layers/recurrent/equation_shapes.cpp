#include "layers/recurrent/equation_shapes.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "layers/common.hpp"
#include "layers/recurrent/equations.hpp"

namespace gyre::shape_rule {
namespace {

constexpr std::int64_t max_exponential_side = 1024;

[[noreturn]] void refuse_pair(const CellCall& call, const ValueShape& a, const ValueShape& b,
                              const std::string& remedy) {
  fail(call.function, " cannot combine ", to_string(a), " with ", to_string(b), "; ", remedy);
}

[[noreturn]] void refuse_argument(const CellCall& call, const CellValue& argument, const char* wanted,
                                  const std::string& remedy = {}) {
  throw EquationError(argument.column, message(call.function, " takes ", wanted, ", not ", to_string(argument.shape),
                                               remedy.empty() ? "" : "; ", remedy));
}

const ValueShape& require_vector(const CellCall& call, const CellValue& argument) {
  if (argument.shape.is_vector()) return argument.shape;
  refuse_argument(call, argument, "a vector", argument.shape.is_matrix() ? "read one from it with v @ S or S @ v" : "");
}

/// Whether `value` is there once, and would have the width `width` or 1 for each head after `split_heads`.
bool lacks_split(const ValueShape& value, std::int64_t heads, std::int64_t width) {
  return value.is_vector() && value.heads == 0 && heads > 0 &&
         (value.width() == heads * width || value.width() == heads);
}

ValueShape broadcast(const CellCall& call, const ValueShape& a, const ValueShape& b) {
  if (a.is_number() || b.is_number()) return a.is_number() ? b : a;
  const std::int64_t heads = std::max(a.heads, b.heads);
  if (a.sizes.size() != b.sizes.size()) {
    const auto& [vector, matrix] = a.is_vector() ? std::pair(a, b) : std::pair(b, a);
    if (vector.width() == 1) return {matrix.sizes, heads};
    refuse_pair(call, a, b,
                message("write row(v) for a value for each column, or column(v) for one for each row",
                        lacks_split(vector, matrix.heads, 1) ? ", or split_heads(v) for one for each head" : ""));
  }
  ValueShape result{a.sizes, heads};
  for (std::size_t axis = 0; axis < a.sizes.size(); ++axis) {
    result.sizes[axis] = std::max(a.sizes[axis], b.sizes[axis]);
    if (a.sizes[axis] == b.sizes[axis] || std::min(a.sizes[axis], b.sizes[axis]) == 1) continue;
    if (a.is_matrix())
      refuse_pair(call, a, b, "each size must be equal or 1, so check the order in outer, row and column");
    if (lacks_split(a, b.heads, b.width()) || lacks_split(b, a.heads, a.width()))
      refuse_pair(call, a, b, "use split_heads on the one that has no heads, or join_heads on the other");
    refuse_pair(call, a, b, message("give one the other's width, as dense('name', a, size=", b.width(), ") does"));
  }
  return result;
}

std::int64_t size_or(const CellCall& call, std::int64_t usual) {
  const auto found = call.keywords.find("size");
  return found == call.keywords.end() ? usual : found->second.whole_number(1, max_units);
}

}  // namespace

std::string how_to_fit(const ValueShape& value, const ValueShape& wanted) {
  if (value.is_matrix() && wanted.is_vector()) return "read a vector from it with v @ S or S @ v";
  if (value.is_vector() && wanted.is_matrix()) return "make a matrix with outer(a, b)";
  if (value.is_vector() && value.heads != wanted.heads) return value.heads > 0 ? "use join_heads" : "use split_heads";
  if (value.is_vector()) return message("pass it through dense('name', a, size=", wanted.width(), ")");
  if (value.heads != wanted.heads)
    return R"(start the state's shape with "heads" if, and only if, the value has heads)";
  return "check the order in outer, or change the state's shape";
}

ValueShape elementwise(const CellCall& call) {
  ValueShape result;
  for (const CellValue& argument : call.arguments) result = broadcast(call, result, argument.shape);
  return result;
}

ValueShape along_last_axis(const CellCall& call) {
  if (call.arguments[0].shape.is_number()) refuse_argument(call, call.arguments[0], "a vector or a matrix");
  return call.arguments[0].shape;
}

ValueShape reduction(const CellCall& call) {
  ValueShape result = along_last_axis(call);
  result.sizes.back() = 1;
  return result;
}

ValueShape same(const CellCall& call) {
  return call.arguments[0].shape.is_number() ? ValueShape{{1}} : call.arguments[0].shape;
}

ValueShape concat(const CellCall& call) {
  const ValueShape& first = call.arguments[0].shape;
  ValueShape result = same(call);
  result.sizes.back() = 0;
  for (const CellValue& argument : call.arguments) {
    const ValueShape& part = argument.shape;
    if (part.is_matrix() != first.is_matrix() || (part.is_matrix() && part.sizes[0] != first.sizes[0]))
      refuse_pair(call, first, part, "it joins vectors, or matrices with as many rows");
    result.sizes.back() += part.width();
    result.heads = std::max(result.heads, part.heads);
  }
  return result;
}

std::pair<std::int64_t, std::int64_t> slice_bounds(const CellCall& call) {
  const std::int64_t width = call.arguments[0].shape.width();
  const auto bound = [&](const char* name, std::int64_t usual) {
    const auto found = call.keywords.find(name);
    const std::int64_t value = found == call.keywords.end() ? usual : found->second.whole_number(-max_units, max_units);
    return value < 0 ? value + width : value;
  };
  return {bound("from", 0), bound("to", width)};
}

ValueShape slice(const CellCall& call) {
  ValueShape result = call.arguments[0].shape;
  if (result.is_number()) fail("a number has no slices");
  const auto [begin, end] = slice_bounds(call);
  if (begin < 0 || begin >= end || end > result.width()) {
    fail("the slice [", begin, ":", end, "] does not fit ", to_string(result), "; choose a part of [0:", result.width(),
         "] that is not empty");
  }
  result.sizes.back() = end - begin;
  return result;
}

ValueShape split_heads(const CellCall& call) {
  const ValueShape& whole = require_vector(call, call.arguments[0]);
  if (whole.heads > 0) refuse_argument(call, call.arguments[0], "a vector without heads", "leave split_heads out");
  if (whole.width() % call.heads != 0) {
    fail(to_string(whole), " has no ", call.heads,
         " equal parts; give it a multiple of heads, as dense('name', a) does");
  }
  return {{whole.width() / call.heads}, call.heads};
}

ValueShape join_heads(const CellCall& call) {
  const ValueShape& part = require_vector(call, call.arguments[0]);
  if (part.heads == 0) refuse_argument(call, call.arguments[0], "a vector for each head", "leave join_heads out");
  return {{part.heads * part.width()}};
}

ValueShape row(const CellCall& call) {
  const ValueShape& vector = require_vector(call, call.arguments[0]);
  return {{1, vector.width()}, vector.heads};
}

ValueShape column(const CellCall& call) {
  const ValueShape& vector = require_vector(call, call.arguments[0]);
  return {{vector.width(), 1}, vector.heads};
}

ValueShape transpose(const CellCall& call) {
  const ValueShape& matrix = call.arguments[0].shape;
  if (!matrix.is_matrix())
    refuse_argument(call, call.arguments[0], "a matrix", "for a vector, use row(v) or column(v)");
  return {{matrix.sizes[1], matrix.sizes[0]}, matrix.heads};
}

ValueShape outer(const CellCall& call) {
  const ValueShape& a = require_vector(call, call.arguments[0]);
  const ValueShape& b = require_vector(call, call.arguments[1]);
  return {{a.width(), b.width()}, std::max(a.heads, b.heads)};
}

ValueShape product(const CellCall& call) {
  const ValueShape& a = call.arguments[0].shape;
  const ValueShape& b = call.arguments[1].shape;
  if (a.is_number() || b.is_number()) refuse_pair(call, a, b, "multiply by a number with *");
  if (a.width() != b.sizes[0]) {
    const bool fits_turned = a.sizes[0] == b.width();
    const bool needs_split = lacks_split(a, b.heads, b.sizes[0]) || lacks_split(b, a.heads, a.width());
    refuse_pair(call, a, b,
                message("the last size on the left, ", a.width(), ", must be the first on the right, ", b.sizes[0],
                        fits_turned   ? ", so swap the two"
                        : needs_split ? ", so use split_heads on the vector"
                                      : ", which size= in dense can set"));
  }
  ValueShape result{{}, std::max(a.heads, b.heads)};
  if (a.is_matrix()) result.sizes.push_back(a.sizes[0]);
  if (b.is_matrix()) result.sizes.push_back(b.sizes[1]);
  if (result.sizes.empty()) result.sizes = {1};
  // Unless one matrix serves all examples and heads, every term of the sums is an element.
  const bool is_shared = call.arguments[1].origin != Origin::varying && b.heads == 0;
  if (result.is_matrix() && !is_shared && result.elements() * static_cast<double>(a.width()) > max_units)
    refuse_pair(call, a, b,
                "that takes over 2^24 products for one example, so multiply by a vector first, as in v @ S @ T");
  return result;
}

ValueShape list(const CellCall& call) {
  ValueShape result = call.arguments[0].shape;
  for (const CellValue& item : call.arguments) {
    if (item.origin != Origin::fixed || item.shape.is_matrix() || item.shape.heads > 0)
      throw EquationError(item.column, "a list holds numbers, or lists of numbers; join other values with concat");
    if (item.shape != result) {
      throw EquationError(item.column, message("this is ", to_string(item.shape), ", but the list starts with ",
                                               to_string(result), "; give all rows one width"));
    }
  }
  result.sizes.insert(result.sizes.begin(), std::ssize(call.arguments));
  return result;
}

ValueShape range(const CellCall& call) { return {{call.arguments[0].whole_number(1, max_units)}}; }

ValueShape matrix_exp(const CellCall& call) {
  const CellValue& a = call.arguments[0];
  if (a.origin != Origin::fixed) fail("matrix_exp takes a matrix made of numbers and sizes alone, such as with range");
  if (!a.shape.is_matrix() || a.shape.heads > 0 || a.shape.sizes[0] != a.shape.sizes[1] ||
      a.shape.width() > max_exponential_side) {
    refuse_argument(call, a, message("one square matrix of up to ", max_exponential_side, " rows").c_str());
  }
  return a.shape;
}

ValueShape draw(const CellCall& call) {
  for (const CellValue& argument : call.arguments) argument.number();
  if (call.arguments.empty() && !call.parameter.is_matrix())
    fail(call.function, " starts a matrix, not ", to_string(call.parameter), "; use uniform or normal");
  if (call.function == "uniform" && call.arguments[0].number() >= call.arguments[1].number())
    fail("the second bound must be above the first");
  if (call.function == "normal" && call.arguments[1].number() <= 0) fail("the deviation must be above 0");
  return call.parameter;
}

ValueShape dense(const CellCall& call) {
  for (const CellValue& argument : call.arguments) {
    if (argument.shape.is_matrix())
      refuse_argument(call, argument, "vectors",
                      "read one from it with v @ S, or write S @ matrix('name', rows, columns)");
  }
  const std::int64_t heads = concat(call).heads;
  return {{size_or(call, heads > 0 ? call.size / heads : call.size)}, heads};
}

ValueShape vector(const CellCall& call) { return {{size_or(call, call.size)}}; }

ValueShape matrix(const CellCall& call) {
  return {{call.arguments[0].whole_number(1, max_units), call.arguments[1].whole_number(1, max_units)}};
}

ValueShape batch_norm(const CellCall& call) {
  if (call.arguments[0].shape.is_matrix()) require_vector(call, call.arguments[0]);
  return same(call);
}

std::int64_t steps_back(const CellCall& call) {
  return call.arguments.size() == 2 ? call.arguments[1].whole_number(1, max_history_steps) : 1;
}

ValueShape previous(const CellCall& call) {
  steps_back(call);
  return same(call);
}

}  // namespace gyre::shape_rule
