#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// A config's "train" section, as C++ values. Names and defaults are the same in both; docs/training.md explains them.
namespace gyre {

struct SGD {
  double learning_rate = 1e-3;
  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

struct AdaGrad {
  double learning_rate = 1e-2;
  double learning_rate_decay = 0;
  double initial_accumulator = 0;
  double epsilon = 1e-10;
  double weight_decay = 0;
};

struct AdaDelta {
  double learning_rate = 1;
  double rho = 0.9;
  double epsilon = 1e-6;
  double weight_decay = 0;
};

struct RMSprop {
  double learning_rate = 1e-2;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double momentum = 0;
  bool centered = false;
  double weight_decay = 0;
};

struct Adam {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool amsgrad = false;
  double weight_decay = 0;
};

/// Adam, with the weights decayed directly and not through the gradient.
struct AdamW {
  double learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool amsgrad = false;
  double weight_decay = 1e-2;
};

using Optimizer = std::variant<Adam, AdamW, SGD, AdaGrad, AdaDelta, RMSprop>;

/// What a schedule counts.
enum class TimeUnit : std::uint8_t { epoch, step };

struct ConstantSchedule {};

struct StepSchedule {
  std::int64_t every = 1;
  double factor = 0.1;
  TimeUnit unit = TimeUnit::epoch;
};

struct ExponentialSchedule {
  double factor = 0.9;
  /// The first `hold` units, at least one, run at the full rate.
  std::int64_t hold = 1;
  TimeUnit unit = TimeUnit::epoch;
};

struct CosineSchedule {
  /// By default, the whole run. Past it, the rate stays at its minimum.
  std::optional<std::int64_t> length{};
  double min_learning_rate = 0;
  TimeUnit unit = TimeUnit::step;
};

struct PlateauSchedule {
  double factor = 0.1;
  /// Evaluations without improvement that are let pass.
  std::int64_t patience = 10;
  /// The relative change that counts as an improvement.
  double threshold = 1e-4;
  std::int64_t cooldown = 0;
  double min_learning_rate = 0;
  bool restore_best = false;
};

using Schedule = std::variant<ConstantSchedule, StepSchedule, ExponentialSchedule, CosineSchedule, PlateauSchedule>;

/// Parameters that are treated apart. A parameter belongs to the first group that names it.
struct ParameterGroup {
  /// Names of layers or parameters, in which `*` stands for anything.
  std::vector<std::string> parameters{};
  bool frozen = false;
  std::optional<double> learning_rate{};
  std::optional<double> weight_decay{};
  std::optional<double> l1{};
  std::optional<double> l2{};
};

struct NoAverage {};

struct UniformAverage {
  /// Steps that are left out at the start.
  std::int64_t after_steps = 0;
};

struct ExponentialAverage {
  double decay = 0.999;
  std::int64_t after_steps = 0;
};

/// A running average of the weights, which validation and the saved model then use.
using Average = std::variant<NoAverage, UniformAverage, ExponentialAverage>;

struct EarlyStopping {
  /// Training stops at this many evaluations in a row without improvement. Without it, it never stops early.
  std::optional<std::int64_t> patience{};
  double min_improvement = 0;
};

struct TrainOptions {
  Optimizer optimizer{};
  Schedule schedule{};
  std::int64_t warm_up_steps = 0;
  std::int64_t epochs = 10;
  /// Batches per step of the optimizer.
  std::int64_t accumulate = 1;

  std::optional<double> clip_norm{};
  std::optional<double> clip_value{};
  /// The gradient is that of the loss plus `l1 * sum(abs(w)) + l2 * sum(w * w)`.
  double l1 = 0;
  double l2 = 0;
  std::vector<ParameterGroup> groups{};
  Average average{};

  /// Beside the loss. By default, all that suit the data.
  std::optional<std::vector<std::string>> metrics{};
  /// Picks the best weights, and drives early stopping and the plateau schedule.
  std::string best_metric = "loss";
  std::int64_t validate_every = 1;
  TimeUnit validate_unit = TimeUnit::epoch;
  EarlyStopping early_stopping{};
  std::optional<double> time_budget_seconds{};

  /// Checkpoints are also written after each epoch.
  double checkpoint_seconds = 600;
  /// Training fails at this many steps in a row with a gradient that is not finite.
  std::int64_t max_skipped_steps = 10;

  /// Of an embedding, a step changes only the rows that have a gradient, and only their optimizer state.
  bool lazy_update = false;
  /// The training steps round products and embeddings to int8, as `gyre quantize` will. The weights stay float32.
  bool quantize = false;
};

/// What to do when the run folder already holds a run.
enum class ExistingRun : std::uint8_t { refuse, resume, overwrite };

}  // namespace gyre
