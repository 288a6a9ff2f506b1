// The `gyre` program under signals and under mpirun.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <fstream>
#include <thread>

#include "core/messages/message.hpp"
#include "train/process.hpp"
#include "train/run_folder/checkpoint.hpp"
#include "train/workspace.hpp"

namespace gyre::testing {
namespace {

class Processes : public Workspace {
 protected:
  Words command(const std::string& config, const std::string& out, const Overrides& overrides, int ranks = 1) const {
    Words words;
    if (ranks > 1 && GYRE_MPIRUN_IS_HYDRA) {
      words = {GYRE_MPIRUN, "-n", std::to_string(ranks)};
    } else if (ranks > 1) {
      // This keeps Open MPI 4 on the loopback. Version 5 would refuse it as an argument.
      words = {"/usr/bin/env", "OMPI_MCA_oob_tcp_if_include=lo", GYRE_MPIRUN, "-n", std::to_string(ranks)};
      words.insert(words.end(), {"--oversubscribe", "--allow-run-as-root", "--bind-to", "none", "--mca", "pml", "ob1",
                                 "--mca", "btl", "self,vader", "--mca", "mpi_yield_when_idle", "1"});
      // Open MPI leaks, from modules that are unloaded before a suppression could name them.
      words.insert(words.end(), {"-x", "LSAN_OPTIONS=detect_leaks=0"});
    }
    words.insert(words.end(), {GYRE_PROGRAM, "train", path(config), "--out", path(out), "--resume", "--threads", "1"});
    for (const std::string& setting : overrides) words.insert(words.end(), {"--set", setting});
    return words;
  }

  void run(const Words& words) const { ASSERT_EQ(Process(words, path("log")).wait(), 0) << read_file(path("log")); }

  /// -1 before the first checkpoint.
  std::int64_t saved_step(const std::string& run) const {
    const std::string file = path(run + "/checkpoint.safetensors");
    return std::filesystem::exists(file) ? parse_checkpoint(read_file(file), file).state.step : -1;
  }

  void wait_for_step(Process& process, const std::string& run, std::int64_t step) const {
    while (process.running() && saved_step(run) < step) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
};

TEST_F(Processes, ARunKilledAtTwentyRandomMomentsEndsWithTheSameBits) {
  std::mt19937 random(3);
  for (const std::string config : {"text.json", "rows.json"}) {
    Overrides settings{"train.checkpoint_seconds=0", "train.validate_unit=step", "train.validate_every=7",
                       "train.epochs=100000"};
    // However fast the machine is, the run cannot end before the last kill.
    for (int kill = 0; kill < 20; ++kill) {
      const std::int64_t before = saved_step(config + ".killed");
      Words words = command(config, config + ".killed", settings);
      // With more threads, one of them writes the checkpoints. These models are too small to share any other work.
      if (kill % 2 == 1) *std::next(std::ranges::find(words, "--threads")) = "2";
      Process process(words, path("log"));
      // Every fourth kill falls during start-up.
      if (kill % 4 != 0) wait_for_step(process, config + ".killed", before + 1);
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 20000));
      process.signal(SIGKILL);
      ASSERT_EQ(process.wait(), -SIGKILL) << read_file(path("log"));
    }
    const std::string file = path(config + ".killed/checkpoint.safetensors");
    settings.back() = "train.epochs=" + std::to_string(parse_checkpoint(read_file(file), file).state.epoch + 2);
    run(command(config, config + ".killed", settings));
    run(command(config, config + ".alone", {settings.begin() + 1, settings.end()}));

    EXPECT_TRUE(same_weights(checkpoint_of(config + ".killed"), checkpoint_of(config + ".alone")));
    EXPECT_TRUE(same_weights(model_of(config + ".killed"), model_of(config + ".alone")));
    EXPECT_EQ(history_of(config + ".killed"), history_of(config + ".alone"));
    for (const auto& entry : std::filesystem::directory_iterator(path(config + ".killed"))) {
      EXPECT_NE(entry.path().extension(), ".partial");
    }
  }
}

TEST_F(Processes, SignalsToStopSaveFirst) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGXCPU}) {
    const std::int64_t before = saved_step("run");
    Process process(command("text.json", "run", {"train.epochs=100000"}), path("log"));
    wait_for_step(process, "run", before + 1);
    process.signal(signal);
    EXPECT_EQ(process.wait(), 1);
    EXPECT_NE(read_file(path("log")).find("Add --resume"), std::string::npos);
    EXPECT_NE(read_file(path("run/report.html")).find("Interrupted"), std::string::npos);
  }
}

TEST_F(Processes, ARunWhoseLogIsClosedSavesAndStops) {
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  const int reader = open(path("pipe").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  Process process(command("text.json", "run", {"train.epochs=100000"}), path("pipe"));
  ::close(reader);
  EXPECT_EQ(process.wait(), 1);
  EXPECT_GE(saved_step("run"), 0);
}

TEST_F(Processes, UnderNohupARunGoesOn) {
  Words words = command("text.json", "run", {"train.epochs=100000", "train.checkpoint_seconds=0"});
  words.insert(words.begin(), {"/bin/sh", "-c", R"(trap '' HUP; exec "$@")", "sh"});
  Process process(words, path("log"));
  wait_for_step(process, "run", 1);
  process.signal(SIGHUP);
  wait_for_step(process, "run", saved_step("run") + 5);
  EXPECT_TRUE(process.running());
}

TEST_F(Processes, OneOfSeveralNeverTrainsAloneWithoutAWord) {
  const auto started_with = [&](const Words& variables, const Words& flags = {}) {
    Words words = command("rows.json", "run", {"train.epochs=0"});
    words.insert(words.begin(), variables.begin(), variables.end());
    // MPI starts as a job of one process, and is kept off the network.
    words.insert(words.begin(), {"/usr/bin/env", "OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1",
                                 "OMPI_MCA_btl=self", "UCX_TLS=self", "LSAN_OPTIONS=detect_leaks=0"});
    words.insert(words.end(), flags.begin(), flags.end());
    const int status = Process(words, path("log")).wait();
    return message(status, ": ", read_file(path("log")));
  };
  const std::string script = started_with({"SLURM_NTASKS=8", "SLURM_PROCID=0"});
  EXPECT_TRUE(script.starts_with("0: ") && script.find("alone") == std::string::npos) << script;

  const std::string foreign = started_with({"MV2_COMM_WORLD_SIZE=4"});
  EXPECT_TRUE(foreign.starts_with("1: ") && foreign.find("--alone") != std::string::npos) << foreign;

  for (const char* variable : {"OMPI_COMM_WORLD_SIZE=4", "PMI_SIZE=4", "SLURM_STEP_NUM_TASKS=4", "PMIX_RANK=2"}) {
    const std::string log = started_with({variable}, {"--alone"});
    EXPECT_TRUE(log.starts_with("0: ") && log.find(variable) != std::string::npos) << log;
  }
  // mpirun -n 1, in an allocation of four machines.
  EXPECT_EQ(started_with({"OMPI_COMM_WORLD_SIZE=1", "SLURM_STEP_NUM_TASKS=4", "PMIX_RANK=0"}).find("alone"),
            std::string::npos);
}

TEST(RanksOfAMachine, DivideTheCoresThatTheyMayUseAndTheQuota) {
  /// One of two ranks, of which the other may use cores 0 to 7.
  struct Pair final : Cluster {
    int local_size() const override { return 2; }
    void sum_on_machine(std::span<double> users) override {
      for (double& count : users.first(8)) ++count;
    }
  } pair;
  using Cores = std::vector<int>;
  EXPECT_EQ(own_cores(pair, Cores{0, 1, 2, 3, 4, 5, 6, 7}, std::nullopt), 4);
  EXPECT_EQ(own_cores(pair, Cores{8, 9, 10}, std::nullopt), 3);
  EXPECT_EQ(own_cores(pair, Cores{0, 1, 2, 3, 4, 5, 6, 7}, 5), 2);
  EXPECT_EQ(own_cores(pair, Cores{0}, 1), 1);
}

class Ranks : public Processes {
 protected:
  void SetUp() override {
    if (std::string_view(GYRE_MPIRUN).empty()) GTEST_SKIP() << "Gyre was built without MPI";
  }

  void expect_one_process(const std::string& config, const Overrides& settings, int ranks = 2,
                          double tolerance = 1e-5) {
    SCOPED_TRACE(config + " " + (settings.empty() ? "" : settings[0]));
    const std::string name = std::to_string(++runs_);
    const TrainResult one = train(config, "one" + name, settings);
    run(command(config, "many" + name, settings, ranks));
    EXPECT_TRUE(same_weights(checkpoint_of("many" + name), checkpoint_of("one" + name), tolerance));
    const std::string run_log = read_file(path("many" + name + "/train.log"));
    EXPECT_NE(run_log.find("Finished"), std::string::npos);
    EXPECT_EQ(run_log.find("Finished"), run_log.rfind("Finished")) << "only rank 0 writes the log";
    const EvaluationRecord many = read_history(path("many" + name + "/metrics.jsonl")).back();
    EXPECT_NEAR(many.train.at("loss"), one.history.back().train.at("loss"), 1e-5);
    for (const auto& [metric, score] : one.history.back().valid)
      EXPECT_NEAR(many.valid.at(metric), score, 1e-4) << metric;
  }

 private:
  int runs_ = 0;
};

TEST_F(Ranks, TwoGiveTheWeightsAndScoresOfOneProcess) {
  // The rows are uneven between the ranks, and the last batch of "rows.json" leaves one rank without any.
  const std::vector<std::pair<std::string, Overrides>> cases{
      {"text.json", {"train.epochs=2"}},
      {"text.json", {"train.accumulate=4", R"(train.optimizer={"type":"sgd","learning_rate":0.5})"}},
      {"rows.json", {"train.clip_norm=0.3"}},
      {"rows.json", {R"j(model.rnn={"type": "cell", "size": 3, "step": [
           "w = vector('w')", "h = tanh(dense('a', x, h)) * w", "penalty h * h", "penalty w * w"]})j"}}};
  for (const auto& [config, settings] : cases) expect_one_process(config, settings);
}

TEST_F(Ranks, ShareBatchNormsStatistics) {
  expect_one_process("rows.json", {R"(model.1={"type": "batch_norm"})", "train.accumulate=2"}, 3);
  // The last steps normalise two rows, which magnifies rounding.
  expect_one_process("rows.json",
                     {R"j(model.rnn={"type": "cell", "size": 3, "step": [
      "h = tanh(batch_norm('n', linear('a', x, h)))"]})j",
                      "train.optimizer.learning_rate=0.001", "train.epochs=1"},
                     2, 1e-4);
}

TEST_F(Ranks, SumSparseGradientsAndDrawTheSameClasses) {
  expect_one_process("text.json", {"model.embed.classes=3000", R"(loss={"type": "cross_entropy", "samples": 6})",
                                   "train.lazy_update=true", "train.accumulate=2", "train.optimizer.epsilon=1e-3"});
}

TEST_F(Ranks, TakeAVeryRaggedBatchInParts) { expect_one_process("rows.json", with_one_long_row(), 3); }

TEST_F(Ranks, TrainWithCtc) {
  std::string lines;
  const Words transcripts{"ab", "", "bba", "a", "abab", "b", "aa"};
  for (std::size_t i = 0; i < transcripts.size(); ++i) {
    Json steps = Json::array();
    for (std::size_t step = 0; step < 5 + i % 3; ++step) steps.push_back(std::vector{std::sin(i + step * step), 0.5});
    lines += Json{{"input", steps}, {"target", transcripts[i]}}.dump() + '\n';
  }
  write("strokes.jsonl", lines);
  write("ctc.json", R"({
    "data": {"type": "jsonl", "train": "strokes.jsonl", "valid": "strokes.jsonl", "target_unit": "char", "batch_size": 3},
    "model": [{"type": "gru", "size": 4}, "dense"],
    "loss": "ctc", "train": {"optimizer": {"type": "sgd", "learning_rate": 0.1}, "epochs": 3}})");
  expect_one_process("ctc.json", {});
}

TEST_F(Ranks, SendTheLastLayersGradientBeforeTheFirstsIsMade) {
  const Overrides settings{R"(model=[{"type": "gru", "size": 4}, {"type": "dense", "size": 512},
                                     {"type": "dense", "size": 512}, "dense"])",
                           "train.optimizer.learning_rate=0.001", "train.epochs=1", "train.accumulate=2"};
  expect_one_process("rows.json", settings);

  FirstOfTwo cluster;
  const TrainJob job{
      .config = {path("rows.json"), settings}, .out = path("run"), .hardware = {.threads = 1}, .profile = true};
  const std::string profile = run_train_job(job, registry_with_readers(), cluster, {}).profile;
  const std::string schedule = profile.substr(profile.find("Schedule"));
  EXPECT_LT(schedule.find("host_call"), schedule.find("loop gru_l0 gradient")) << schedule;
  EXPECT_GT(schedule.rfind("host_call"), schedule.find("loop gru_l0 gradient"));
}

TEST_F(Ranks, OneThatDiesStopsTheJobAndAResumeGoesOn) {
  Overrides settings{"train.checkpoint_seconds=0", "train.epochs=100000"};
  Process job(command("text.json", "killed", settings, 2), path("log"));
  wait_for_step(job, "killed", 3);
  pid_t first = 0;
  pid_t second = 0;
  const auto children_of = [](pid_t id) { return std::ifstream(message("/proc/", id, "/task/", id, "/children")); };
  children_of(job.id()) >> first >> second;
  if (GYRE_MPIRUN_IS_HYDRA) children_of(first) >> first >> second;
  ASSERT_GT(second, 0) << read_file(path("log"));
  kill(second, SIGKILL);
  EXPECT_NE(job.wait(), 0);

  const std::string file = path("killed/checkpoint.safetensors");
  settings = {"train.epochs=" + std::to_string(parse_checkpoint(read_file(file), file).state.epoch + 1)};
  std::filesystem::copy(path("killed"), path("single"));
  run(command("text.json", "killed", settings, 2));
  run(command("text.json", "single", settings));
  run(command("text.json", "alone", settings, 2));
  EXPECT_TRUE(same_weights(checkpoint_of("killed"), checkpoint_of("alone")));
  EXPECT_TRUE(same_weights(checkpoint_of("single"), checkpoint_of("alone"), 1e-5));
}

}  // namespace
}  // namespace gyre::testing
