#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/split_files.hpp"

namespace gyre {

/// A text or a path, with its label, which is empty if there is none.
struct Labelled {
  std::string item;
  std::string label;
  /// Such as "reviews.tsv:12".
  std::string location;
};

/// The part's items, where `all` are those of its origin. Shares are taken from the end of each class.
std::vector<Labelled> share_of_each_class(const std::vector<Labelled>& all, const SplitFiles& files,
                                          SplitFiles::Part part);

/// The same as positions, in order, among items that have these labels.
LargeVector<std::size_t> share_of_each_class(std::span<const std::string_view> labels, const SplitFiles& files,
                                             SplitFiles::Part part);

/// The target whose classes are the labels of the training items: by value if all are whole numbers, else by bytes.
Field class_field(std::span<const Labelled> items, const DataContext& context);

/// Throws `InputError` for a label that the field lacks.
std::vector<std::int32_t> class_numbers(std::span<const Labelled> items, const Field& field);

}  // namespace gyre
