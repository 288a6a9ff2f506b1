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
