#include "train/report/class_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "train/report/chart.hpp"
#include "train/report/html.hpp"
#include "train/report/wording.hpp"

namespace gyre {
namespace {

constexpr std::size_t max_matrix_classes = 60;
constexpr std::size_t max_curves = Chart::colours;

using PredictionCounts = std::map<std::int32_t, std::int64_t>;

std::string share_text(double share) { return std::isnan(share) ? "" : fmt::format("{:.3f}", share); }

/// The commonest first.
std::string mistakes(const Field& field, std::int32_t target, const PredictionCounts& predictions) {
  constexpr std::size_t most = 10;
  std::vector<std::pair<std::int64_t, std::int32_t>> others;
  for (const auto& [predicted, count] : predictions) {
    if (predicted != target) others.emplace_back(-count, predicted);
  }
  std::ranges::sort(others);
  std::string text;
  for (std::size_t i = 0; i < std::min(most, others.size()); ++i) {
    const std::int32_t label = others[i].second;
    text += message(i > 0 ? ", " : "", label < 0 ? "NaN" : field.labels.at(label), " (", -others[i].first, ')');
  }
  return others.size() > most ? message(text, " and ", others.size() - most, " more") : text;
}

std::string class_table(const Field& field, const Tally& tally) {
  const std::vector<ClassRanking>& rankings = tally.classes()->rankings;
  Table table{{"target", "taken for", "right", "wrong", "precision", "recall"}, {}, 2};
  if (!rankings.empty()) table.header.insert(table.header.end(), {"roc_auc", "pr_auc"});
  for (const auto& [target, predictions] : tally.classes()->confusion) {
    const ClassScores scores = tally.of_class(target);
    const std::int64_t right = predictions.contains(target) ? predictions.at(target) : 0;
    std::vector<std::string>& row = table.rows.emplace_back();
    row = {field.labels.at(target),
           mistakes(field, target, predictions),
           message(right),
           message(std::llround(scores.count) - right),
           share_text(scores.precision),
           share_text(scores.recall)};
    if (!rankings.empty())
      row.insert(row.end(), {share_text(rankings[target].roc_auc()), share_text(rankings[target].pr_auc())});
  }
  return table.html();
}

/// A cell's shade is its share of its row, so that a rare class shows as plainly as a common one.
std::string confusion_matrix(const Field& field, const Tally& tally) {
  const std::size_t classes = field.labels.size();
  if (classes > max_matrix_classes) return {};
  constexpr std::size_t most_beside_a_chart = 10;
  const bool is_wide = classes > most_beside_a_chart;
  std::string out =
      message("<figure", is_wide ? " class=\"wide\">" : ">",
              "<figcaption>confusion<span class=\"note\">a row for each target, a column for each prediction</span>"
              "</figcaption><table class=\"confusion",
              is_wide ? " dense" : "", "\">\n<tr><th></th>");
  for (const std::string& label : field.labels) out += message("<th scope=\"col\">", escape_html(label), "</th>");
  out += "</tr>\n";
  for (const auto& [target, predictions] : tally.classes()->confusion) {
    out += message("<tr><th scope=\"row\">", escape_html(field.labels.at(target)), "</th>");
    for (std::int32_t label = 0; label < std::ssize(field.labels); ++label) {
      const std::int64_t count = predictions.contains(label) ? predictions.at(label) : 0;
      const double share = static_cast<double>(count) / tally.of_class(target).count;
      out += fmt::format(R"(<td class="{}" style="--weight:{:.0f}%">{}</td>)",
                         count == 0        ? "none"
                         : label == target ? "right"
                                           : "wrong",
                         8 + 62 * share, grouped(count));
    }
    out += "</tr>\n";
  }
  return out + "</table></figure>\n";
}

/// The positive one of two classes, or else those that are ranked worst.
std::vector<std::size_t> charted_classes(const Tally& tally) {
  const std::vector<ClassRanking>& rankings = tally.classes()->rankings;
  std::vector<std::pair<double, std::size_t>> areas;
  for (std::size_t label = 0; label < rankings.size(); ++label) {
    if (rankings.size() == 2 && std::cmp_not_equal(label, tally.decision().positive)) continue;
    if (const double area = rankings[label].pr_auc(); !std::isnan(area)) areas.emplace_back(area, label);
  }
  std::ranges::sort(areas);
  std::vector<std::size_t> labels;
  for (std::size_t i = 0; i < std::min(max_curves, areas.size()); ++i) labels.push_back(areas[i].second);
  std::ranges::sort(labels);
  return labels;
}

std::string ranking_charts(const Field& field, const Tally& tally) {
  const std::vector<std::size_t> labels = charted_classes(tally);
  if (labels.empty()) return {};
  const char* which = field.labels.size() > max_curves ? " of the hardest classes" : "";
  Chart roc{.title = message("ROC: recall", which), .x_label = "false positive rate", .of_shares = true};
  Chart precision{.title = message("precision", which), .x_label = "recall", .of_shares = true};
  for (const std::size_t label : labels) {
    const std::vector<OperatingPoint> points = tally.classes()->rankings[label].curve();
    const OperatingPoint& all = points.back();
    Series rates{.name = field.labels[label], .marked = false};
    Series steps = rates;
    for (const OperatingPoint& point : points) {
      const double recall = point.true_positives / all.true_positives;
      rates.points.push_back({point.false_positives / all.false_positives, recall});
      if (point.true_positives + point.false_positives == 0) continue;
      // Steps, as the area is summed: a line between two points would promise more.
      const double share = point.true_positives / (point.true_positives + point.false_positives);
      steps.points.push_back({steps.points.empty() ? 0 : steps.points.back().x, share});
      steps.points.push_back({recall, share});
    }
    roc.series.push_back(std::move(rates));
    precision.series.push_back(std::move(steps));
    if (field.labels.size() > 2) continue;
    const ClassScores scores = tally.of_class(label);
    const double base_rate = all.true_positives / (all.true_positives + all.false_positives);
    const double false_rate = scores.predictions * (1 - scores.precision) / all.false_positives;
    precision.series.push_back(
        {.name = "chance", .points = {{0, base_rate}, {1, base_rate}}, .marked = false, .style = "baseline"});
    const std::string chosen = "threshold " + share_text(tally.decision().threshold.value_or(0.5));
    roc.series.push_back({chosen, {{false_rate, scores.recall}}, 1, false, true, "point"});
    precision.series.push_back({chosen, {{scores.recall, scores.precision}}, 1, false, true, "point"});
  }
  roc.series.push_back({.name = "chance", .points = {{0, 0}, {1, 1}}, .marked = false, .style = "baseline"});
  return roc.html() + precision.html();
}

std::string class_headline(const Field& field, const Tally& tally) {
  double all = 0;
  double commonest = 0;
  double classes = 0;
  for (std::size_t label = 0; label < field.labels.size(); ++label) {
    all += tally.of_class(label).count;
    classes += tally.of_class(label).count > 0 ? 1 : 0;
    commonest = std::max(commonest, tally.of_class(label).count);
  }
  const std::string of = field.labels.size() == 2 ? "of the class " + in_quotes(field.labels[tally.decision().positive])
                                                  : "mean of the classes";
  std::vector<Tile> tiles{{"accuracy", share_text(tally.accuracy()), "commonest class " + share_text(commonest / all)},
                          {"precision", share_text(tally.precision()), of},
                          {"recall", share_text(tally.recall()), of}};
  if (!tally.classes()->rankings.empty())
    tiles.insert(tiles.end(),
                 {{"roc_auc", share_text(tally.roc_auc()), of}, {"pr_auc", share_text(tally.pr_auc()), of}});
  // A model that looks for a rare class may well give up some accuracy.
  const bool is_no_better =
      tally.accuracy() <= commonest / all && commonest < all && tally.balanced_accuracy() <= 1 / classes + 1e-9;
  return tile_row(tiles) + (is_no_better ? "<p class=\"warning\">The model does no better than always giving the "
                                           "commonest class.</p>\n"
                                         : "");
}

}  // namespace

std::string view_classes(const Field& target, const Tally& tally) {
  if (tally.classes()->confusion.empty()) return {};
  return message(class_headline(target, tally), "<div class=\"grid narrow\">\n", confusion_matrix(target, tally),
                 ranking_charts(target, tally), "</div>\n", class_table(target, tally));
}

}  // namespace gyre
