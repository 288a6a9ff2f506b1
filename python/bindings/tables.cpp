// Writes a frame's columns as the text that pandas' `to_csv` would, which takes ten times as long as reading it.
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "bindings.hpp"
#include "core/messages/message.hpp"

namespace gyre::python {
namespace {

void add_cell(std::string& table, std::string_view text) {
  if (text.find_first_of(",\"\r\n") == std::string_view::npos) {
    table += text;
    return;
  }
  table += '"';
  for (const char c : text) table.append(c == '"' ? 2 : 1, c);
  table += '"';
}

/// With the fewest digits that give it back, and spelt as in NumPy, since a number may be a label or a name.
template <class Number>
void add_number(std::string& table, Number number, bool decimal_comma) {
  if (std::isnan(number)) return;
  const double size = std::abs(number);
  const bool is_fixed = size == 0 || (size >= 1e-4 && size < (sizeof(Number) == 4 ? 1e6 : 1e16));
  std::array<char, 32> text{};
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char* end = std::to_chars(text.data(), text.data() + text.size(), number, format).ptr;
  if (is_fixed && std::trunc(number) == number) end = std::copy_n(".0", 2, end);
  if (!decimal_comma) {
    table.append(text.data(), end);
    return;
  }
  std::replace(text.data(), end, '.', ',');
  add_cell(table, {text.data(), end});
}

/// Real numbers; or positions among the texts, with -1 for a blank.
using Column = std::pair<Array, std::vector<nb::bytes>>;

template <class T>
const T* elements_if(const Array& array) {
  return array.dtype() == nb::dtype<T>() ? static_cast<const T*>(array.data()) : nullptr;
}

void add_value(std::string& table, const Column& column, std::size_t row, bool decimal_comma) {
  const auto& [values, texts] = column;
  if (const auto* numbers = elements_if<double>(values)) return add_number(table, numbers[row], decimal_comma);
  if (const auto* numbers = elements_if<float>(values)) return add_number(table, numbers[row], decimal_comma);
  const auto* positions = elements_if<std::int64_t>(values);
  if (positions == nullptr) fail("a column must hold float32, float64 or int64");
  if (positions[row] >= 0) add_cell(table, view_of(texts.at(static_cast<std::size_t>(positions[row]))));
}

std::string csv_rows(const std::vector<Column>& columns, bool decimal_comma) {
  const std::size_t rows = columns.empty() ? 0 : columns[0].first.size();
  if (std::ranges::any_of(columns, [&](const Column& column) { return column.first.size() != rows; }))
    fail("the columns differ in length");
  std::string table;
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t start = table.size();
    for (const Column& column : columns) {
      add_value(table, column, row, decimal_comma);
      table += ',';
    }
    table.pop_back();
    // An empty line would be no row.
    table += table.size() == start ? "\"\"\n" : "\n";
  }
  return table;
}

}  // namespace

void bind_tables(nb::module_& module) {
  module.def("csv_rows", [](const std::vector<Column>& columns, bool decimal_comma) {
    return bytes_of(without_gil([&] { return csv_rows(columns, decimal_comma); }));
  });
}

}  // namespace gyre::python
