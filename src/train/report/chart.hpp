#pragma once

#include <string>
#include <utility>
#include <vector>

#include "gyre/train/callbacks.hpp"

namespace gyre {

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;
  /// A value that is not finite leaves a gap.
  std::vector<Point> points;
  /// Each colour's number; by default, the series' position.
  int colour = -1;
  /// Otherwise it is drawn as dots alone.
  bool joined = true;
  /// Whether the points of a short line get dots.
  bool marked = true;
  /// Empty; "truth" or "baseline", in place of a colour; "band", which fills what the points enclose; or "point", for a
  /// large dot.
  std::string style;
};

struct Chart {
  std::string title;
  std::string x_label;
  std::vector<Series> series;
  /// Whether positive values that span orders of magnitude get a logarithmic axis.
  bool may_be_logarithmic = true;
  /// If there are any, they are written along the axis in place of its numbers.
  std::vector<std::pair<double, std::string>> x_names;
  /// Makes it a square, whose axes both run from 0 to 1.
  bool of_shares = false;

  /// Further series repeat them.
  static constexpr int colours = 8;

  /// A figure with an inline SVG; empty if there is nothing to draw.
  std::string html() const;
};

/// Empty if there is nothing to draw.
std::string chart_grid(const std::vector<Chart>& charts);

/// A round number that charts take off values which are far from zero, so that an axis can show their variation. Else
/// 0.
double chart_origin(double level, double spread);
/// Such as "load − 1000000".
std::string less_origin(const std::string& name, double origin);

/// The scores that any record has for a split: "loss" first, and no "count".
std::vector<std::string> score_names(const std::vector<EvaluationRecord>& history, Scores EvaluationRecord::* split);
/// `best_metric`, unless that is the loss and `names` has a metric that people usually judge such a model by.
std::string main_metric(const std::string& best_metric, const std::vector<std::string>& names);
/// One score by epoch.
Series score_curve(const std::string& label, const std::vector<EvaluationRecord>& history,
                   Scores EvaluationRecord::* split, const std::string& name);

}  // namespace gyre
