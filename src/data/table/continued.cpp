#include "data/table/continued.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

using SeriesPieces = std::vector<DataTable::Series>;

/// For each series, in the order of their first rows: what each stage has of it.
std::vector<SeriesPieces> pieces_by_series(const DataTable& table, const std::vector<std::size_t>& stages,
                                           const TableOptions& options) {
  const bool has_one_file_each = stages.back() + 1 == stages.size();
  std::map<std::vector<std::string>, std::size_t> positions;
  std::vector<SeriesPieces> all;
  for (const DataTable::Series& piece : table.series) {
    std::vector<std::string> name = piece.keys;
    if (options.series.empty() && !has_one_file_each)
      name = {std::filesystem::path(table.paths[piece.file]).filename().string()};
    const auto [entry, is_new] = positions.try_emplace(name, all.size());
    SeriesPieces& pieces = is_new ? all.emplace_back() : all[entry->second];
    if (!pieces.empty() && stages[pieces.back().file] == stages[piece.file]) {
      fail<InputError>(table.location(piece, piece.begin), ": the series ", in_quotes(piece.name), " is also in ",
                       table.paths[pieces.back().file], ", so it is unclear which one a later file continues; ",
                       "join the two, or rename one");
    }
    pieces.push_back(piece);
  }
  return all;
}

}  // namespace

RowParts join_continued_series(DataTable& table, const std::vector<std::size_t>& stages, const TableOptions& options,
                               const Warn& warn) {
  LargeVector<std::uint32_t> kept;
  std::vector<DataTable::Series> joined;
  LargeVector<std::uint32_t> files;
  Occurrences replaced;
  for (const SeriesPieces& pieces : pieces_by_series(table, stages, options)) {
    const std::size_t begin = kept.size();
    for (const DataTable::Series& piece : pieces) {
      std::size_t end = kept.size();
      for (; !table.times.empty() && end > begin && table.times[kept[end - 1]] >= table.times[piece.begin]; --end) {
        if (replaced.count++ == 0) replaced.first = table.location(piece, piece.begin);
      }
      kept.resize(end);
      files.resize(kept.size());
      for (std::int64_t row = piece.begin; row < piece.end; ++row) kept.push_back(static_cast<std::uint32_t>(row));
      files.resize(kept.size(), static_cast<std::uint32_t>(piece.file));
    }
    DataTable::Series& series = joined.emplace_back(pieces.back());
    series.begin = static_cast<std::int64_t>(begin);
    series.end = std::ssize(kept);
  }
  if (replaced.count > 0) {
    warn(message(replaced.first, ": this row is not later than the files before it, whose rows from its time on are ",
                 "left out (", replaced.count, " in all series)"));
  }
  table.select_rows(kept);
  table.series = std::move(joined);
  table.files = std::move(files);
  RowParts parts(kept.size());
  for (std::size_t row = 0; row < kept.size(); ++row) parts[row] = stages[table.files[row]] == stages.back() ? 1 : 0;
  return parts;
}

}  // namespace gyre
