#pragma once

#include <cmath>
#include <filesystem>
#include <string>

#include "data/readers.hpp"
#include "io/files.hpp"
#include "io/safetensors.hpp"
#include "support/backends.hpp"
#include "support/scratch.hpp"
#include "train/jobs/builtin_readers.hpp"
#include "train/jobs/check_job.hpp"
#include "train/jobs/eval_job.hpp"
#include "train/jobs/train_job.hpp"
#include "train/loop/cluster.hpp"
#include "train/run_folder/run_folder.hpp"
#include "train/weights.hpp"

namespace gyre::testing {

inline const Registry& registry_with_readers() {
  static const Registry registry = with_builtin_readers();
  return registry;
}

using Overrides = std::vector<std::string>;

/// A rank whose partner adds nothing to any sum.
struct FirstOfTwo final : Cluster {
  int size() const override { return 2; }
};

/// A temporary folder with two small configs and their data. Both use dropout. "text.json" carries state; "rows.json"
/// shuffles ragged sequences, of which some targets are missing.
class Workspace : public ::testing::Test, protected Scratch {
 protected:
  Workspace() {
    write_text();
    write_rows();
  }

  TrainResult train(const std::string& config, const std::string& out, const Overrides& overrides = {},
                    ExistingRun existing = ExistingRun::refuse, const Callbacks& callbacks = {}) const {
    Cluster alone;
    const TrainJob job{
        .config = {path(config), overrides}, .out = path(out), .existing = existing, .hardware = {.threads = 1}};
    return run_train_job(job, registry_with_readers(), alone, callbacks).training;
  }

  /// Gives "rows.json" batches of 64, one of which is so ragged that it is computed in parts.
  Overrides with_one_long_row() const {
    std::string lines;
    for (int example = 0; example < 128; ++example) {
      std::vector<double> values(example == 20 ? 2200 : 1 + example % 7);
      for (std::size_t step = 0; step < values.size(); ++step) values[step] = std::sin(example + step * step);
      lines += Json{{"input", values}, {"target", values}}.dump() + '\n';
    }
    write("long.jsonl", lines);
    return {R"(data={"type": "jsonl", "train": "long.jsonl", "valid": "long.jsonl", "batch_size": 64})"};
  }

  Weights model_of(const std::string& run) const { return read_safetensors(path(run + "/model.safetensors")).tensors; }
  Weights checkpoint_of(const std::string& run) const {
    return read_safetensors(path(run + "/checkpoint.safetensors")).tensors;
  }

  /// What two runs that trained alike agree on.
  std::string history_of(const std::string& run) const {
    std::string lines;
    for (const EvaluationRecord& record : read_history(path(run + "/metrics.jsonl"))) {
      lines += Json(std::vector{static_cast<double>(record.step), record.learning_rate, record.train.at("loss"),
                                record.valid.at("loss")})
                   .dump();
    }
    return lines;
  }

 private:
  void write_text() const {
    std::mt19937 random(1);
    const std::vector<std::string> words{"loop ", "gate ", "state ", "<b>& ", "step\n"};
    std::string text;
    while (text.size() < 900) text += words[random() % words.size()];
    write("text.txt", text);
    write("text.json", R"({
      "data": {"type": "text", "train": "text.txt", "split": {"valid": 0.2}, "steps": 8, "batch_size": 5},
      "model": [{"type": "embedding", "name": "embed", "size": 4}, {"type": "dropout", "rate": 0.2},
                {"type": "lstm", "name": "rnn", "size": 6}, {"type": "dense", "name": "head"}],
      "loss": "cross_entropy",
      "train": {"optimizer": {"type": "adam", "learning_rate": 0.02}, "clip_norm": 1, "epochs": 3}})");
  }

  void write_rows() const {
    std::mt19937 random(2);
    std::string lines;
    for (int example = 0; example < 27; ++example) {
      Json inputs = Json::array();
      Json targets = Json::array();
      double total = 0.25;
      for (auto step = random() % 6 + 1; step > 0; --step) {
        const double value = static_cast<double>(random() % 100) / 100 - 0.495;
        total += value;
        inputs.push_back(std::vector{value, 0.5});
        targets.push_back(step == 3 ? Json() : Json(std::vector{total}));
      }
      lines += Json{{"input", inputs}, {"target", targets}}.dump() + '\n';
    }
    write("rows.jsonl", lines);
    write("rows.json", R"({
      "data": {"type": "jsonl", "train": "rows.jsonl", "split": {"valid": 0.2}, "batch_size": 5},
      "model": [{"type": "gru", "name": "rnn", "size": 4}, {"type": "dropout", "rate": 0.2},
                {"type": "dense", "name": "head"}],
      "loss": "mse",
      "train": {"optimizer": {"type": "sgd", "learning_rate": 0.1, "momentum": 0.5}, "epochs": 3}})");
  }
};

/// With a tolerance of 0, every value must be the same.
inline ::testing::AssertionResult same_weights(const Weights& actual, const Weights& expected, double tolerance = 0) {
  if (actual.size() != expected.size() || expected.empty()) {
    return ::testing::AssertionFailure() << actual.size() << " tensors, not " << expected.size();
  }
  for (const auto& [name, tensor] : expected) {
    if (!actual.contains(name)) return ::testing::AssertionFailure() << name << " is missing";
    if (auto result = close(actual.at(name), tensor, tolerance); !result) return result << " in " << name;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace gyre::testing
