#pragma once

#include <string>
#include <vector>

#include "data/files/text_rows.hpp"
#include "data/labelled.hpp"
#include "data/warn.hpp"

namespace gyre {

struct ListLayout {
  ColumnChoice item;
  ColumnChoice label;
  /// What a header may call the item's column if no option names it.
  std::vector<std::string> usual_item_names;
  std::string encoding;
  /// The order of two columns without a header.
  bool label_first = true;
  /// Whether the label is free text, such as a transcript.
  bool label_is_text = false;
};

/// The fields of one line of a table, without their quotes and margins, and without the empty ones at the end.
std::vector<std::string> cells_of(std::string_view line, char separator);

/// A table with tabs, commas or semicolons, with or without a header, or fastText's `__label__` lines. With
/// `predicts`, the labels that the model knows, it may also be an item on each line.
std::vector<Labelled> read_labelled_list(const std::string& path, const ListLayout& layout, const Warn& warn,
                                         const std::vector<std::string>* predicts = nullptr);

}  // namespace gyre
