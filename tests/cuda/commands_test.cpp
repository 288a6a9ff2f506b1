#include "cli/commands_fixture.hpp"
#include "cuda/gpu.hpp"
#include "gyre/model/model.hpp"
#include "train/jobs/builtin_readers.hpp"
#include "train/jobs/train_job.hpp"
#include "train/loop/cluster.hpp"

namespace gyre::testing {
namespace {

class GpuCommands : public Commands {
 protected:
  GpuCommands() {
    std::string text;
    for (int i = 0; i < 12; ++i) text += "a quick fox, " + std::to_string(i * i) + " dogs\n";
    scratch.write("text.txt", text);
    scratch.write("job.json", R"({
      "data": {"type": "text", "unit": "char", "train": "text.txt", "split": {"valid": 0.2}, "steps": 12, "batch_size": 4},
      "model": [{"type": "embedding", "size": 4}, {"type": "dropout", "rate": 0.1}, {"type": "lstm", "size": 6}, "dense"],
      "loss": "cross_entropy", "train": {"optimizer": {"type": "adam", "learning_rate": 0.02}, "clip_norm": 1, "epochs": 2}})");
  }

  /// Of the model that these runs leave in a new folder.
  double loss_after(const std::vector<std::string>& runs) {
    const std::string folder = "run" + std::to_string(++folders_);
    for (const std::string& flags : runs) succeed("train job.json --resume --threads 1 --out " + folder + " " + flags);
    return loss_by("eval " + folder);
  }

  double loss_by(const std::string& command) {
    return Json::parse(succeed(command + " --threads 1")).at("loss").as<double>();
  }

 private:
  int folders_ = 0;
};

TEST_F(GpuCommands, TrainingGivesTheCpusModelAndCheckpointsMoveBothWays) {
  const double expected = loss_after({""});
  EXPECT_GT(loss_after({"--set train.epochs=1"}), expected + 0.01);
  const double on_the_gpu = loss_after({"--device cuda"});
  EXPECT_NEAR(on_the_gpu, expected, 1e-4);
  EXPECT_NEAR(loss_after({"--device cuda --set train.epochs=1", ""}), expected, 1e-4);
  EXPECT_NEAR(loss_after({"--set train.epochs=1", "--device cuda"}), expected, 1e-4);
  EXPECT_EQ(loss_after({"--device cuda --set train.epochs=1", "--device cuda"}), on_the_gpu);
  EXPECT_NEAR(loss_after({"--device cuda --set train.accumulate=2"}), loss_after({"--set train.accumulate=2"}), 1e-4);

  EXPECT_NEAR(loss_by("eval run1 --device cuda"), expected, 1e-5);
  EXPECT_NE(err.find("computing on GPU 0"), std::string::npos) << err;
  const Tensor tokens = Tensor::of<std::int32_t>({3, 1}, {1, 5, 2});
  EXPECT_TRUE(
      close(Model::load("run1", {.device = Device::cuda()}).predict(tokens), Model::load("run1").predict(tokens)));
  expect_refusal("generate run1 --device cuda", "one step at a time");
  expect_refusal("eval run1 --tf32", "--device cuda");
}

TEST_F(GpuCommands, TheLazyUpdateAndTheSampledSoftmaxAreTheCpus) {
  const std::string flags =
      R"(--set train.epochs=1 --set model.0.classes=3000 --set loss={"type":"cross_entropy","samples":8})";
  const double expected = loss_after({flags + " --set train.lazy_update=true"});
  EXPECT_NEAR(loss_after({flags + " --set train.lazy_update=true --device cuda"}), expected, 1e-5);
  EXPECT_GT(std::abs(loss_after({flags}) - expected), 1e-4);
}

TEST_F(GpuCommands, ABatchInPartsTrainsAsOnTheCpu) {
  std::string rows;
  for (int row = 0; row < 128; ++row) {
    const std::vector<double> values(row == 20 ? 2200 : 3, 0.01 * row + 0.005);
    rows += Json{{"input", values}, {"target", values}}.dump() + '\n';
  }
  scratch.write("job.json",
                R"({"data": {"type": "jsonl", "train": "long.jsonl", "valid": "long.jsonl", "batch_size": 64},
      "model": ["dense"], "loss": "mse", "train": {"optimizer": {"type": "adam", "learning_rate": 0.1}, "epochs": 2}})");
  scratch.write("long.jsonl", rows);
  EXPECT_NEAR(loss_after({"--device cuda"}), loss_after({""}), 1e-5);
}

TEST_F(GpuCommands, PenaltiesAndShownValuesAreTheCpus) {
  scratch.write("rows.jsonl", R"({"input": [[1, 0], [2, 1], [0, 3]], "target": [[1], [2], [0]]}
                                 {"input": [[4, 1]], "target": [[3]]})");
  scratch.write("job.json", R"j({
    "data": {"type": "jsonl", "train": "rows.jsonl", "valid": "rows.jsonl"},
    "model": [{"type": "conv1d", "size": 4, "kernel": 2, "groups": 2, "padding": "causal"},
              {"type": "cell", "name": "rnn", "size": 4, "heads": 2, "state": {"S": ["heads", 2, 2]}, "step": [
                "k = split_heads(tanh(dense('k', x)))", "S = 0.5 * S + outer(k, k)", "return join_heads(S @ k)"]},
              {"type": "penalty", "name": "small", "l2": 1}, "dense"],
    "loss": "mse", "train": {"optimizer": {"type": "sgd", "learning_rate": 0.05}, "epochs": 3}})j");
  const double expected = loss_after({""});
  EXPECT_NEAR(loss_after({"--device cuda"}), expected, 1e-4);
  EXPECT_GT(std::abs(loss_after({"--set model.small.l2=0"}) - expected), 0.01);

  const auto shown = [&](const std::string& flags) {
    const std::string text = succeed("predict run1 rows.jsonl --threads 1 --show rnn.k --show rnn.S " + flags);
    std::vector<double> numbers;
    const std::function<void(const Json&)> collect = [&](const Json& json) {
      if (!json.is_array()) return numbers.push_back(json.as<double>());
      for (const Json& item : json.items()) collect(item);
    };
    for (const std::string& line : lines(text)) {
      for (const char* name : {"rnn.k", "rnn.S"}) collect(Json::parse(line).at(name));
    }
    return Tensor::of(numbers);
  };
  const Tensor on_the_gpu = shown("--device cuda");
  EXPECT_EQ(on_the_gpu.size(), 4 * (4 + 8));
  EXPECT_TRUE(close(on_the_gpu, shown("")));
}

TEST_F(GpuCommands, ARanksSumsPassThroughTheHost) {
  /// The other rank always has the same values.
  struct FirstOfTwins : Cluster {
    int size() const override { return 2; }
    void sum(std::span<double> values) override {
      for (double& value : values) value *= 2;
    }
    void sum(std::span<const float> own, std::span<float> sums, const std::atomic<bool>& /*awaited*/) override {
      std::ranges::transform(own, sums.begin(), [](float value) { return 2 * value; });
    }
  } cluster;
  registry = with_builtin_readers();
  const auto loss_on = [&](const Device& device, const std::string& run) {
    const std::vector<std::string> settings{"model.1=batch_norm", "train.accumulate=2", "train.epochs=1"};
    const TrainJob job{.config = {"job.json", settings}, .out = run, .hardware = {device, 1}};
    return run_train_job(job, registry, cluster, {}).training.valid.at("loss");
  };
  EXPECT_NEAR(loss_on(Device::cuda(), "gpu"), loss_on({}, "cpu"), 1e-4);
}

TEST_F(GpuCommands, EachRankOfAMachineTakesItsOwnGpu) {
  NEEDS_SIMULATOR();
  struct SecondOfTwo : Cluster {
    int local_size() const override { return 2; }
    int local_rank() const override { return 1; }
  } cluster;
  registry = with_builtin_readers();
  const Count first("launches on device 0"), second("launches on device 1");
  run_train_job({.config = {"job.json"}, .hardware = {Device::cuda(), 1}}, registry, cluster, {});
  EXPECT_EQ(first(), 0);
  EXPECT_GT(second(), 0);
}

}  // namespace
}  // namespace gyre::testing
