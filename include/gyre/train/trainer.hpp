#pragma once

#include <memory>
#include <optional>
#include <string>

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

/// Trains a model that was made in C++, as `gyre train` does one from a config.
class Trainer {
 public:
  /// Calls `model`, which must not have been used yet, on the data's inputs. The data must have one target. The model's
  /// parameters keep their values after the trainer is gone.
  Trainer(Layer& model, const Loss& loss, Dataset data, RunOptions options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// What the model gave for its inputs.
  const NeuralVariable& output() const;
  /// Reports a scalar at each step, such as `mean(abs(trainer.output().train()))`. Each evaluation has its mean.
  void monitor(const std::string& name, const Expr& value);

  /// Leaves the best weights in the model. Another call starts from those, with a new optimizer.
  TrainResult train(const TrainOptions& options, const Callbacks& callbacks = {});

  /// "loss", "count" and every metric that suits the data.
  Scores evaluate(const ExampleTensors& examples) const;
  /// Numbers or probabilities, for inputs as in `ExampleTensors`. Outputs per step end at the longest length.
  Tensor predict(const Tensor& inputs, const std::optional<Tensor>& lengths = {}) const;
  /// Writes a file for `Model::load`.
  void save(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gyre
