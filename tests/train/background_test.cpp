// Batches and checkpoints on threads beside the training step.
#include <chrono>
#include <set>
#include <thread>

#include "gyre/gyre.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

/// Slow enough for a thread to pay. It notes the threads that call it.
class SlowSplit final : public Split {
 public:
  explicit SlowSplit(std::shared_ptr<const Split> split) : split_(std::move(split)) {}

  std::int64_t examples() const override { return split_->examples(); }
  std::int64_t batches() const override { return split_->batches(); }
  Batch batch(std::int64_t epoch, std::int64_t index) const override {
    callers.insert(std::this_thread::get_id());
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (epoch == failing_epoch && index == 2) throw InputError("the disk is gone");
    return split_->batch(epoch, index);
  }

  mutable std::set<std::thread::id> callers;
  std::int64_t failing_epoch = -1;

 private:
  std::shared_ptr<const Split> split_;
};

class BesideTheStep : public ::testing::Test, protected Scratch {
 protected:
  BesideTheStep() {
    const std::vector<float> values{1, 5, 2, 7, 3, 3, 9, 0, 4, 6};
    data_ = make_dataset({Tensor::of({10, 1}, values), Tensor::of({10, 1}, values)}, {}, {.batch_size = 2});
    split = std::make_shared<SlowSplit>(data_.train);
    data_.train = split;
  }

  Weights run(int threads, const std::string& folder, const Callbacks& callbacks = {}) {
    Dense model(1);
    Trainer trainer(model, MeanSquaredError(), data_, {.threads = threads, .folder = path(folder)});
    trainer.train({.epochs = 3, .accumulate = 2, .checkpoint_seconds = 0}, callbacks);
    return read_safetensors(path(folder + "/checkpoint.safetensors")).tensors;
  }

  std::shared_ptr<SlowSplit> split;

 private:
  Dataset data_;
};

TEST_F(BesideTheStep, OneThreadMeansOneAndMoreGiveTheSameFiles) {
  const Weights alone = run(1, "one");
  EXPECT_EQ(split->callers.size(), 1);
  EXPECT_TRUE(same_weights(run(2, "two"), alone));
  EXPECT_EQ(split->callers.size(), 2);
  EXPECT_EQ(read_file(path("two/model.safetensors")), read_file(path("one/model.safetensors")));
}

TEST_F(BesideTheStep, ABatchsErrorComesAfterTheStepBeforeIt) {
  split->failing_epoch = 1;
  std::int64_t steps = 0;
  expect_error([&] { run(2, "run", {.on_step = [&](const StepRecord&) { ++steps; }}); }, {"the disk is gone"});
  EXPECT_EQ(steps, 4);
  EXPECT_EQ(read_safetensors(path("run/checkpoint.safetensors")).tensors.at("optimizer/steps").item<double>(), 4);
}

TEST_F(BesideTheStep, ACheckpointThatCannotBeWrittenEndsTheRun) {
  const auto block_the_file = [&](const StepRecord& step) {
    if (step.step == 1) std::filesystem::create_directory(path("run/checkpoint.safetensors"));
    EXPECT_LE(step.step, 2);
  };
  expect_error([&] { run(2, "run", {.on_step = block_the_file}); }, {"checkpoint.safetensors", "cannot be written"});
}

}  // namespace
}  // namespace gyre::testing
