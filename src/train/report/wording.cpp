#include "train/report/wording.hpp"

#include <fmt/core.h>

#include <cmath>

namespace gyre {

std::string grouped(std::int64_t number) {
  std::string text = std::to_string(number);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string duration_text(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole / 60 % 60);
}

std::string score_text(double score) { return std::isnan(score) ? "nan" : fmt::format("{:.5g}", score); }

std::string scores_text(const Scores& scores) {
  std::string text = scores.contains("loss") ? "loss " + score_text(scores.at("loss")) : "";
  for (const auto& [name, score] : scores) {
    if (name != "loss" && name != "count")
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, score_text(score));
  }
  return text;
}

}  // namespace gyre
