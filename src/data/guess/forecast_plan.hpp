#pragma once

#include <optional>
#include <vector>

#include "data/guess/draft.hpp"
#include "data/guess/series_survey.hpp"

namespace gyre {

/// The choices of `gyre init` for a forecast of numbers, each with its reason.
class ForecastPlan {
 public:
  /// The draft of a forecast, changed so that even its shortest series load. Empty for any other draft. `given` holds
  /// the options that the user has set, which a plan keeps.
  static std::optional<Draft> probe(const Draft& draft, const Json& given);
  /// From the data of such a probe. Empty where a plain recurrent layer will do.
  static std::optional<ForecastPlan> of(const Dataset& probed, const Json& given);

  /// Sets the season, the window, the transform and the split.
  void amend(Draft& draft) const;

  /// From the data of the amended draft.
  Recipe recipe(const Dataset& data) const { return {model(data.signature), loss(data), train(data)}; }

 private:
  ForecastPlan(const SeriesHistory& history, Json given);

  bool is_given(const char* key) const { return given_.find(key) != nullptr; }
  void choose_window();
  Draft::Entry transform() const;
  Draft::Entry split() const;
  /// Those that see a window without its level.
  std::vector<Draft::Entry> inner_layers(const Signature& signature, bool by_column) const;
  std::vector<Draft::Entry> model(const Signature& signature) const;
  Draft::Entry loss(const Dataset& data) const;
  std::vector<Draft::Entry> train(const Dataset& data) const;

  SeriesSurvey survey_;
  Json given_;
  std::int64_t horizon_;
  /// As the options or the dates have it, and as the values show it. 1 for none.
  std::int64_t stated_season_;
  std::int64_t season_ = 1;
  /// The longest cycle that a window has room for: the season, or a week of them.
  std::int64_t cycle_ = 1;
  std::int64_t held_out_ = 0;
  std::int64_t steps_ = 0;
  /// 0 if every series fills a window.
  std::int64_t min_steps_ = 0;
  /// Inputs with too many values for a channel each.
  std::vector<std::string> embedded_;
};

}  // namespace gyre
