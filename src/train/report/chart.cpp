#include "train/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/signature/float64_fields.hpp"
#include "train/report/html.hpp"

namespace gyre {
namespace {

/// A figure's size, and the edges of what its axes enclose.
struct Frame {
  double width, height;
  double left, right = width - 22, top = 12, bottom = height - 38;
};

constexpr Frame usual_frame{520, 250, 62}, square_frame{330, 320, 38};
constexpr std::size_t max_drawn_points = 1000;
constexpr std::size_t max_marked_points = 60;

/// Maps values to positions along one axis.
class Scale {
 public:
  void include(double value) {
    low_ = std::min(low_, value);
    high_ = std::max(high_, value);
  }
  bool empty() const { return low_ > high_; }

  void prefer_logarithm() {
    logarithmic_ = low_ > 0 && high_ / low_ > 50;
    if (!logarithmic_) return;
    low_ = std::log10(low_);
    high_ = std::log10(high_);
  }

  /// Chooses the ticks. With `rounded`, the axis ends on them.
  void finish(bool rounded) {
    if (high_ - low_ <= 1e-6 * std::abs(high_)) {
      const double margin = high_ == 0 ? 1 : std::abs(high_) / 10;
      low_ -= margin;
      high_ += margin;
    }
    const double rough = (high_ - low_) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    tick_ = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    if (logarithmic_) tick_ = std::max(1.0, tick_);
    if (!rounded) return;
    low_ = std::floor(low_ / tick_) * tick_;
    high_ = std::ceil(high_ / tick_) * tick_;
  }

  double position(double value, double from, double to) const {
    return from + (to - from) * ((logarithmic_ ? std::log10(value) : value) - low_) / (high_ - low_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    const auto last = static_cast<std::int64_t>(std::floor(high_ / tick_ + 1e-6));
    for (auto i = static_cast<std::int64_t>(std::ceil(low_ / tick_ - 1e-6)); i <= last; ++i) {
      const double value = static_cast<double>(i) * tick_;
      values.push_back(logarithmic_ ? std::pow(10, value) : value);
    }
    return values;
  }

 private:
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  double tick_ = 1;
  bool logarithmic_ = false;
};

bool drawable(const Point& point) { return std::abs(point.x) < 1e300 && std::abs(point.y) < 1e300; }

std::string axes(const Scale& xs, const Scale& ys, const Frame& frame, const Chart& chart) {
  std::string out;
  for (const double tick : ys.ticks()) {
    const double y = ys.position(tick, frame.bottom, frame.top);
    out += fmt::format(R"(<line x1="{}" x2="{}" y1="{:.1f}" y2="{:.1f}"/>)", frame.left, frame.right, y, y);
    out += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.7g}</text>)", frame.left - 6, y + 4, tick);
  }
  for (const auto& [value, name] : chart.x_names) {
    const double x = xs.position(value, frame.left, frame.right);
    constexpr double half_a_name = 50;
    const char* anchor = x < frame.left + half_a_name ? "start" : x > frame.right - half_a_name ? "end" : "middle";
    out += fmt::format(R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)", x, frame.top, frame.bottom + 4);
    out += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="{}">{}</text>)", x, frame.bottom + 17, anchor,
                       escape_html(name));
  }
  for (const double tick : chart.x_names.empty() ? xs.ticks() : std::vector<double>()) {
    out += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.7g}</text>)",
                       xs.position(tick, frame.left, frame.right), frame.bottom + 17, tick);
  }
  return out + fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", (frame.left + frame.right) / 2,
                           frame.height - 4, escape_html(chart.x_label));
}

std::string curve(const Series& series, const Scale& xs, const Scale& ys, const Frame& frame) {
  const std::vector<Point>& points = series.points;
  const std::size_t stride = points.size() / max_drawn_points + 1;
  std::string path;
  std::string marks;
  char command = 'M';
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (i % stride != 0 && i + 1 != points.size()) continue;
    if (!drawable(points[i])) {
      command = 'M';
      continue;
    }
    const double x = xs.position(points[i].x, frame.left, frame.right);
    const double y = ys.position(points[i].y, frame.bottom, frame.top);
    if (series.joined) path += fmt::format("{}{:.1f} {:.1f}", command, x, y);
    command = 'L';
    if (!series.joined || (series.marked && points.size() <= max_marked_points)) {
      marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.8"><title>{:.5g} at {:.5g}</title></circle>)", x, y,
                           points[i].y, points[i].x);
    }
  }
  return fmt::format(R"(<path d="{}"/>{})", path, marks);
}

}  // namespace

std::string Chart::html() const {
  Scale xs;
  Scale ys;
  for (const Series& one : series) {
    for (const Point& point : one.points) {
      if (!drawable(point)) continue;
      xs.include(point.x);
      ys.include(point.y);
    }
  }
  if (ys.empty()) return {};
  const Frame& frame = of_shares ? square_frame : usual_frame;
  if (of_shares) {
    for (const double end : {0, 1}) {
      xs.include(end);
      ys.include(end);
    }
  }
  if (may_be_logarithmic) ys.prefer_logarithm();
  xs.finish(false);
  ys.finish(true);

  std::string keys;
  std::string curves;
  for (std::size_t i = 0; i < series.size(); ++i) {
    if (series[i].points.empty()) continue;
    const int colour = (series[i].colour < 0 ? static_cast<int>(i) : series[i].colour) % Chart::colours;
    const std::string look = fmt::format("s{}{}{}", colour, series[i].style.empty() ? "" : " ", series[i].style);
    if (!series[i].name.empty()) {
      keys += fmt::format(R"(<span class="key {}">{}</span>)", look, escape_html(series[i].name));
    }
    curves += fmt::format(R"(<g class="{}">{}</g>)", look, curve(series[i], xs, ys, frame));
  }
  return fmt::format(R"(<figure><figcaption>{0}{1}</figcaption><svg viewBox="0 0 {2} {3}" role="img" )"
                     R"(aria-label="{0}">{4}{5}</svg></figure>)"
                     "\n",
                     escape_html(title), series.size() > 3 ? "<br>" + keys : keys, frame.width, frame.height,
                     axes(xs, ys, frame, *this), curves);
}

std::string chart_grid(const std::vector<Chart>& charts) {
  std::string figures;
  for (const Chart& chart : charts) figures += chart.html();
  return figures.empty() ? "" : "<div class=\"grid\">\n" + figures + "</div>\n";
}

double chart_origin(double level, double spread) {
  if (!is_far_from_zero(level, spread)) return 0;
  const double unit = std::pow(10, std::ceil(std::log10(spread)) + 1);
  return std::round(level / unit) * unit;
}

std::string less_origin(const std::string& name, double origin) {
  return origin == 0 ? name : fmt::format("{} {} {:.15g}", name, origin > 0 ? "−" : "+", std::abs(origin));
}

std::vector<std::string> score_names(const std::vector<EvaluationRecord>& history, Scores EvaluationRecord::* split) {
  std::set<std::string> names;
  for (const EvaluationRecord& record : history) {
    for (const auto& [name, score] : record.*split) names.insert(name);
  }
  names.erase("count");
  std::vector<std::string> ordered(names.erase("loss"), "loss");
  ordered.insert(ordered.end(), names.begin(), names.end());
  return ordered;
}

std::string main_metric(const std::string& best_metric, const std::vector<std::string>& names) {
  if (best_metric != "loss") return best_metric;
  for (const char* usual : {"token_error", "perplexity", "f1", "accuracy", "error_to_signal", "mase", "mae"}) {
    if (std::ranges::count(names, usual) > 0) return usual;
  }
  return best_metric;
}

Series score_curve(const std::string& label, const std::vector<EvaluationRecord>& history,
                   Scores EvaluationRecord::* split, const std::string& name) {
  Series series{label, {}};
  for (const EvaluationRecord& record : history) {
    const auto found = (record.*split).find(name);
    // The test record repeats the best one.
    if (found != (record.*split).end() && record.test.empty()) series.points.push_back({record.epoch, found->second});
  }
  return series;
}

}  // namespace gyre
