#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/warn.hpp"
#include "data/words.hpp"

namespace gyre {

/// The lines of a file of words in columns, without its comments, its header and any title above that.
class ColumnFile {
 public:
  struct Line {
    std::int64_t number = 0;
    std::string_view text;
    /// Empty between sentences.
    Sentence fields;
  };

  /// `word` and `tag` are the names that the config gives those columns, or are empty.
  ColumnFile(const std::string& path, const std::string& encoding, const std::string& word, const std::string& tag,
             const Warn& warn);
  ColumnFile(const ColumnFile&) = delete;
  ColumnFile& operator=(const ColumnFile&) = delete;

  std::string text;
  std::vector<Line> lines;
  /// The columns', in lower case. Empty if they have none.
  Sentence names;
  std::size_t width = 0;
  bool is_conllu = false;
  /// Whether it has a header and separators, as a spreadsheet saves it. Then empty fields at a line's end are left out.
  bool is_table = false;

 private:
  void take_header(std::ptrdiff_t first, const std::string& word, const std::string& tag);
};

}  // namespace gyre
