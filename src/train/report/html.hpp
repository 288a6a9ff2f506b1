#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gyre {

/// Text that stays text, in an element or a quoted attribute.
std::string escape_html(std::string_view text);

/// A whole page that needs no other file. One that is `live` reloads itself.
std::string html_page(std::string_view title, std::string_view body, bool live);

/// A score that is set in large type.
struct Tile {
  std::string name;
  /// Without one, the tile is left out.
  std::string value;
  std::string note;
};

std::string tile_row(const std::vector<Tile>& tiles);

/// `body` is HTML, and is shown on a click. Empty if `body` is.
std::string folded(std::string_view title, std::string_view body);

struct Table {
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
  /// The columns from this one on hold numbers, and are aligned to the right.
  std::size_t first_number = 1;

  std::string html() const;
  std::string text() const;
};

}  // namespace gyre
