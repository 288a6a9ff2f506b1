#include "train/report/forecast_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "core/messages/message.hpp"
#include "train/evaluation/baseline.hpp"
#include "train/evaluation/forecast_scores.hpp"
#include "train/report/chart.hpp"
#include "train/report/html.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

/// Forecasts of fewer rows than this are drawn one after another, or there would be little to see.
constexpr std::int64_t least_drawn_horizon = 4;
constexpr std::int64_t chained_rows = 24;
constexpr std::size_t max_listed_parts = 10;

/// Empty for NaN.
std::string error_text(double error) {
  if (std::isnan(error)) return {};
  return std::abs(error) >= 1000 && std::abs(error) < 1e15 ? grouped(std::llround(error))
                                                           : fmt::format("{:.3g}", error);
}

std::string percent_text(double share) {
  return std::isnan(share) ? "" : fmt::format("{:.4g}%", std::round(1000 * share) / 10);
}

class ForecastPage {
 public:
  ForecastPage(const SavedModel& model, const Split& split, const Hardware& hardware)
      : history_(*forecast_split(split)->history()),
        scores_(forecast_breakdown(model, split, hardware)),
        metric_(std::isnan(scores_.whole.model.at("mase")) ? "mae" : "mase"),
        baseline_name_(history_.season() > 1 ? "last season" : "last value") {
    if (const auto levels = PredictionForm(model.config, 0).interval())
      interval_name_ = percent_text(levels->second - levels->first) + " interval";
    // What has no scale has no rank, and comes first.
    const auto rank = [&](const ForecastPart& part) { return std::isnan(error_of(part)) ? -1 : error_of(part); };
    for (std::vector<ForecastPart>* parts : {&scores_.by_series, &scores_.by_column})
      std::ranges::stable_sort(*parts, {}, rank);
    if (scores_.by_series.empty()) return;
    choose_examples();
    const std::int64_t reach = history_.horizon() < least_drawn_horizon ? chained_rows / history_.horizon() : 0;
    tracks_ = forecast_tracks(model, split, origins_, reach, hardware);
  }

  std::string html() const {
    if (scores_.by_series.empty()) return {};
    const ForecastPart& whole = scores_.whole;
    std::string out = baseline_warning(whole.model, {whole.baseline, whole.seasonal_baseline}, "these targets");
    if (!out.empty()) out = message("<p class=\"warning\">Warning: ", escape_html(out), ".</p>\n");
    std::vector<Chart> charts;
    for (std::size_t i = 0; i < origins_.size(); ++i) charts.push_back(example_chart(i));
    out += headline() + chart_grid(charts);
    if (history_.horizon() > 1) out += chart_grid(charts_by_distance());
    return out + worst_parts("series", scores_.by_series) + worst_parts("columns", scores_.by_column);
  }

 private:
  double error_of(const ForecastPart& part) const { return part.model.at(metric_); }
  static const Scores& baseline_of(const ForecastPart& part) {
    return part.seasonal_baseline.empty() ? part.baseline : part.seasonal_baseline;
  }

  /// The latest forecasts of two series in the middle, and the worst forecasts of the two worst.
  void choose_examples() {
    const std::vector<ForecastPart>& ranked = scores_.by_series;
    const std::size_t count = ranked.size();
    const auto add = [&](const ForecastPart& part, const ForecastOrigin& origin, const char* role) {
      if (std::ranges::count(origins_, origin) > 0) return;
      origins_.push_back(origin);
      const std::string& column = history_.targets()[origin.column];
      const std::string name = count == 1                       ? column
                               : history_.targets().size() == 1 ? part.name
                                                                : message(part.name, ", ", column);
      titles_.emplace_back(message(role, ": ", name),
                           count == 1 ? "" : message(", ", metric_, ' ', error_text(error_of(part))));
    };
    for (std::size_t i = 0; i < 2; ++i) {
      const std::size_t middle = (count - 1) / 2;
      const ForecastPart& part = ranked[middle - std::min(i, middle)];
      ForecastOrigin origin = part.latest;
      origin.column = i % history_.targets().size();
      add(part, origin, count == 1 ? "latest" : "typical");
    }
    for (std::size_t i = 1; i <= std::clamp<std::size_t>(count / 2, 1, 2); ++i)
      add(ranked[count - i], ranked[count - i].worst, i == 1 ? "worst" : "next worst");
  }

  std::string headline() const {
    const Scores& own = scores_.whole.model;
    std::vector<Tile> tiles;
    for (const char* name : {"mase", "smape", "mae"}) {
      tiles.push_back({name, error_text(own.at(name)),
                       message(baseline_name_, " repeated: ", error_text(baseline_of(scores_.whole).at(name)))});
    }
    if (own.contains("coverage"))
      tiles.push_back({"coverage", percent_text(own.at("coverage")), "of the " + interval_name_});
    if (scores_.by_series.size() > 1) {
      const auto wins = std::ranges::count_if(scores_.by_series, [](const ForecastPart& part) {
        return part.model.at("mae") < baseline_of(part).at("mae");
      });
      tiles.push_back({"series", message(grouped(wins), " of ", grouped(std::ssize(scores_.by_series))),
                       "beat the " + baseline_name_});
    }
    return tile_row(tiles);
  }

  Chart example_chart(std::size_t index) const {
    const ForecastOrigin& origin = origins_[index];
    const ForecastTrack& track = tracks_[index];
    if (track.empty()) return {};
    const std::int64_t first = track.begin()->first, last = track.rbegin()->first;
    const std::int64_t past =
        std::max({2 * history_.horizon(), std::min<std::int64_t>(2 * history_.season(), 400), chained_rows});
    const std::int64_t begin = std::max(origin.run->begin, first - past);

    Series actual{.name = "actual", .marked = false, .style = "truth"};
    double low = std::numeric_limits<double>::infinity(), high = -low;
    for (std::int64_t row = begin; row <= last; ++row) {
      actual.points.push_back({static_cast<double>(row - begin), history_.value(origin.column, row)});
      low = std::fmin(low, actual.points.back().y);
      high = std::fmax(high, actual.points.back().y);
    }
    Series band{.name = interval_name_, .colour = 0, .marked = false, .style = "band"};
    Series baseline{.name = baseline_name_, .marked = false, .style = "baseline"};
    Series forecast{.name = "forecast", .colour = 0, .marked = track.size() == 1};
    for (const auto& [row, given] : track) {
      const auto x = static_cast<double>(row - begin);
      forecast.points.push_back({x, given.forecast});
      baseline.points.push_back({x, given.baseline});
    }
    // Out along the upper ends, and back along the lower ones.
    for (const auto& [row, given] : track) add_band_point(band, row - begin, given.upper, track.size() == 1 ? -0.4 : 0);
    for (const auto& [row, given] : track | std::views::reverse)
      add_band_point(band, row - begin, given.lower, track.size() == 1 ? 0.4 : 0);

    const double zero = high > low ? chart_origin((low + high) / 2, (high - low) / 2) : 0;
    Chart chart{less_origin(titles_[index].first, zero) + titles_[index].second,
                history_.data().table.times.empty() ? "row" : "",
                {band, baseline, actual, forecast},
                false};
    for (Series& series : chart.series) {
      for (Point& point : series.points) point.y -= zero;
    }
    // A third name needs room of its own.
    const bool names_end = 5 * (last - first) > 2 * (last - begin);
    for (const std::int64_t row : names_end ? std::vector{begin, first, last} : std::vector{begin, first})
      chart.x_names.emplace_back(static_cast<double>(row - begin), row_time(history_.data(), *origin.run, row));
    return chart;
  }

  /// The band of a single row is a bar, for which `side` gives the first of two corners.
  static void add_band_point(Series& band, std::int64_t row, double value, double side) {
    if (!std::isfinite(value)) return;
    band.points.push_back({static_cast<double>(row) + side, value});
    if (side != 0) band.points.push_back({static_cast<double>(row) - side, value});
  }

  std::vector<Chart> charts_by_distance() const {
    Series errors{.name = "forecast", .colour = 0};
    Series baseline{.name = baseline_name_, .marked = false, .style = "baseline"};
    Series coverage{.name = interval_name_, .colour = 0};
    for (const ForecastPart& part : scores_.by_ahead) {
      const auto ahead = static_cast<double>(errors.points.size() + 1);
      errors.points.push_back({ahead, error_of(part)});
      baseline.points.push_back({ahead, baseline_of(part).at(metric_)});
      if (part.model.contains("coverage")) coverage.points.push_back({ahead, 100 * part.model.at("coverage")});
    }
    return {{metric_ + " by distance", "rows ahead", {errors, baseline}, false},
            {"coverage by distance, in %", "rows ahead", {coverage}, false}};
  }

  std::string worst_parts(const std::string& noun, const std::vector<ForecastPart>& ranked) const {
    if (ranked.size() < 2) return {};
    Table table{{noun, metric_, "of the " + baseline_name_, "smape"}, {}};
    if (!interval_name_.empty()) table.header.emplace_back("coverage");
    for (const ForecastPart& part : ranked | std::views::reverse | std::views::take(max_listed_parts)) {
      std::vector<std::string>& row = table.rows.emplace_back();
      row = {part.name, error_text(error_of(part)), error_text(baseline_of(part).at(metric_)),
             error_text(part.model.at("smape"))};
      if (!interval_name_.empty()) row.push_back(percent_text(part.model.at("coverage")));
    }
    return message("<p>The ", noun, " with the largest errors.</p>\n", table.html());
  }

  const SeriesHistory& history_;
  /// Its series and columns are ranked, the worst last.
  ForecastBreakdown scores_;
  std::string metric_;
  std::string baseline_name_;
  /// Empty if there is no interval.
  std::string interval_name_;
  // For each chart of a series. A title is what is drawn, and then its score.
  std::vector<ForecastOrigin> origins_;
  std::vector<std::pair<std::string, std::string>> titles_;
  std::vector<ForecastTrack> tracks_;
};

}  // namespace

std::string view_forecasts(const SavedModel& model, const Split& split, const Hardware& hardware) {
  return ForecastPage(model, split, hardware).html();
}

}  // namespace gyre
