#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gyre/layers/loss.hpp"
#include "gyre/runtime/device.hpp"
#include "gyre/train/callbacks.hpp"
#include "gyre/train/example_tensors.hpp"
#include "gyre/train/train_options.hpp"

namespace gyre {

struct RunOptions {
  /// Decides the initial weights and random draws.
  std::uint64_t seed = 1;
  /// 0 means `default_threads()`.
  int threads = 0;
  Device device{};
  /// A run folder for checkpoints, the model and the report. Without one, no file is written.
  std::string folder{};
  ExistingRun existing = ExistingRun::refuse;
};

/// For one of several targets: a layer from the model's output to what `loss` compares with that target.
struct TargetHead {
  Layer& layer;
  const Loss& loss;
  /// Its factor in the sum of the losses.
  double weight = 1;
};

/// Trains a model that was made in C++, as `gyre train` does one from a config.
class Trainer {
 public:
  /// Calls `model`, which must not have been used yet, on the data's inputs. The data must have one target. The model's
  /// parameters keep their values after the trainer is gone.
  Trainer(Layer& model, const Loss& loss, Dataset data, RunOptions options = {});
  /// With a head for each of the data's targets, in their order. Several outputs, and their metrics, are named after
  /// their targets.
  Trainer(Layer& model, const std::vector<TargetHead>& heads, Dataset data, RunOptions options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// What the model, or its first head, gave for its inputs.
  const NeuralVariable& output() const;
  /// What the head for this target gave.
  const NeuralVariable& output(const std::string& target) const;
  /// Reports a scalar at each step, such as `mean(abs(trainer.output().train()))`. Each evaluation has its mean.
  void monitor(const std::string& name, const Expr& value);

  /// Leaves the best weights in the model. Another call starts from those, with a new optimizer.
  TrainResult train(const TrainOptions& options, const Callbacks& callbacks = {});

  /// "loss", "count" and every metric that suits the data.
  Scores evaluate(const ExampleTensors& examples) const;
  Scores evaluate(const NamedExamples& examples) const;
  /// Numbers or probabilities, for inputs as in `ExampleTensors`. Outputs per step end at the longest length.
  Tensor predict(const Tensor& inputs, const std::optional<Tensor>& lengths = {}) const;
  /// Each output by its name, which is "output" where there is only one.
  std::map<std::string, Tensor> predict(const NamedTensors& inputs, const std::optional<Tensor>& lengths = {}) const;
  /// Writes a file for `Model::load`.
  void save(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gyre
