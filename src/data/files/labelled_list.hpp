#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/files/text_rows.hpp"
#include "data/split_files.hpp"

// What the readers of labelled texts and labelled sound files share.
namespace gyre {

/// A text or a path, with its label, which is empty if there is none.
struct Labelled {
  std::string item;
  std::string label;
  /// Such as "reviews.tsv:12".
  std::string place;
};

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
std::vector<Labelled> read_labelled_list(const std::string& path, const ListLayout& layout,
                                         const std::vector<std::string>* predicts = nullptr);

/// The part's items, where `all` are those of its origin. Shares are taken from the end of each class.
std::vector<Labelled> share_of_each_class(const std::vector<Labelled>& all, const SplitFiles& files,
                                          SplitFiles::Part part);

/// The same as positions, in order, among items that have these labels.
std::vector<std::size_t> share_of_each_class(std::span<const std::string_view> labels, const SplitFiles& files,
                                             SplitFiles::Part part);

/// The target whose classes are the labels of the training items: by value if all are whole numbers, else by bytes.
Field class_field(std::span<const Labelled> items, const DataContext& context);

/// Throws `InputError` for a label that the field lacks.
std::vector<std::int32_t> class_numbers(std::span<const Labelled> items, const Field& field);

}  // namespace gyre
