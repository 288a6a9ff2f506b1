#pragma once

#include <array>
#include <span>

#include "data/table/table.hpp"

namespace gyre {

/// The first cell that showed some trait, to quote in an error.
struct FirstCell {
  std::int64_t line = 0;
  std::string cell;

  void note(std::int64_t at, const std::string& text) {
    if (line == 0) *this = {at, text};
  }
  explicit operator bool() const { return line > 0; }
};

/// Adds the times of one file to a table. What a cell leaves open is resolved by the whole file, in `finish`.
class TimeColumn {
 public:
  /// `positions` are those of the options' time columns.
  TimeColumn(DataTable& table, const TableOptions& options, const std::string& path, std::vector<int> positions)
      : table_(table), options_(options), path_(path), positions_(std::move(positions)), first_row_(table.rows()) {}

  void add(std::span<const std::string> cells, std::int64_t line);
  /// With `may_be_months`, numbers that are all like 202403 are months.
  void finish(bool may_be_months);

 private:
  std::span<double> times() const { return std::span(table_.times).subspan(first_row_); }
  void join(std::span<const std::string> cells);
  [[noreturn]] void refuse(std::int64_t line) const;
  void resolve_kind();
  void resolve_order();
  void resolve_century();

  DataTable& table_;
  const TableOptions& options_;
  const std::string& path_;
  std::vector<int> positions_;
  std::int64_t first_row_;
  /// The row's cells of time, joined.
  std::string text_;
  TimeStyle style_;
  /// By `Time::Kind`.
  std::array<FirstCell, 4> kinds_;
  std::array<std::int64_t, 4> kind_counts_{};
  /// By `Time::Order`.
  std::array<FirstCell, 4> orders_;
  /// For each row with an ambiguous date, what to add to it if the month comes first.
  LargeVector<std::int16_t> days_to_other_;
  bool has_short_years_ = false;
};

}  // namespace gyre
