#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gyre/train/callbacks.hpp"
#include "runtime/hardware.hpp"
#include "train/evaluation/decoders.hpp"
#include "train/evaluation/metrics.hpp"
#include "train/saved_network.hpp"

namespace gyre {

/// The names of the metrics that a model has beside "loss". With several outputs, each starts with its output's name
/// and a dot. `only_defaults` leaves out those that are seldom wanted for such data.
std::vector<std::string> metric_names(const SavedModel& model, bool only_defaults);

/// Such as "accuracy", or with several outputs "tags.accuracy".
std::string score_name(const SavedModel& model, const SavedModel::Output& output, std::string_view score);

/// Scores a model's present weights. It touches no state but that of the model's test side.
class Evaluator {
 public:
  /// The model must outlive this. `metrics` are some of `metric_names`.
  Evaluator(const SavedModel& model, const std::vector<std::string>& metrics, const Hardware& hardware,
            const DecodeOptions& decoding = {});

  /// "loss", "count", the metrics, and "not_finite" if any predictions are. Each rank takes its share of the rows.
  /// An output with a threshold also has "threshold": the one of that name in `thresholds`, or else the model's.
  /// `kept` receives each output's tally.
  Scores run(const Split& split, Cluster& cluster, const Scores& thresholds = {},
             std::vector<Tally>* kept = nullptr) const;

 private:
  struct Output {
    const Field* target;
    std::vector<std::pair<std::string, const Metric*>> metrics;
    /// Positions among the function's results. The loss's sum is followed by its divisor and the count.
    std::size_t loss;
    std::optional<std::size_t> predicted;
    std::optional<std::size_t> nll;
    BatchDecoder decode;
    /// For classes: how they are chosen, and the position of their probabilities, if those are needed.
    std::optional<Decision> decision;
    std::optional<std::size_t> probabilities;
    /// The output itself, if a metric needs its distribution.
    std::optional<std::size_t> whole;
    std::optional<PredictionForm> form;
  };

  /// `results` are for the rows of the batch `index` from `first_row` on, as are `targets`.
  static void add_forecasts(const Output& output, const Split& split, std::int64_t index, std::int64_t first_row,
                            const std::vector<Tensor>& results, const Tensor& targets, ForecastTally& tally);

  void reset_state() const;

  const SavedModel& model_;
  std::vector<Output> outputs_;
  Function function_;
};

}  // namespace gyre
