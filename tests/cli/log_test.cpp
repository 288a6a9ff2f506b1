#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "cli/commands_fixture.hpp"

namespace gyre::testing {
namespace {

class Logs : public Commands {
 protected:
  Logs() {
    // The glob leaves out b.JSONL, which is warned of before the run folder exists.
    scratch.write("a.jsonl", R"({"input": [1, 2], "target": [3.5]})"
                             "\n"
                             R"({"input": [2, 1], "target": [1.5]})");
    scratch.write("b.JSONL", "");
    scratch.write("job.json", R"({"data": {"type": "jsonl", "train": "*.jsonl"}, "loss": "mse",
        "model": [{"type": "gru", "size": 2, "output": "last"}, "dense"], "train": {"epochs": 2}})");
  }
  ~Logs() override { unsetenv("SPDLOG_LEVEL"); }

  int train_with(const std::string& flags) { return run("train job.json --out run --threads 1 " + flags); }
  static bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

  /// The log as standard error shows it. Each line must start with a time.
  std::string log_without_times() const {
    std::string text;
    for (const std::string& line : lines(scratch.read("run/train.log"))) {
      std::string time = line.substr(0, line.find(" ["));
      std::ranges::replace_if(time, [](char c) { return c >= '0' && c <= '9'; }, '0');
      EXPECT_EQ(time, "[0000-00-00 00:00:00.000]");
      const std::size_t level_end = line.find("] ", time.size());
      const std::string level = line.substr(time.size() + 2, level_end - time.size() - 2);
      text += (level == "info" ? "" : level + ": ") + line.substr(level_end + 2) + '\n';
    }
    return text;
  }
};

TEST_F(Logs, TheFileHoldsWhatWasShownAndNothingOfLaterCommands) {
  ASSERT_EQ(train_with(""), 0) << err;
  const std::string shown = err;
  EXPECT_TRUE(shown.starts_with("warning: ") && has(shown, "b.JSONL") && has(shown, "\nFinished")) << shown;
  EXPECT_EQ(run("eval missing"), 2);
  EXPECT_EQ(log_without_times(), shown);
}

TEST_F(Logs, TheFileIsCompleteWhateverIsShown) {
  ASSERT_EQ(train_with("--quiet"), 0) << err;
  EXPECT_EQ(lines(err).size(), 1U) << err;
  EXPECT_TRUE(has(log_without_times(), "\nepoch 2 "));
  setenv("SPDLOG_LEVEL", "off", 1);
  ASSERT_EQ(train_with("--overwrite"), 0);
  EXPECT_EQ(err, "");
  EXPECT_TRUE(has(log_without_times(), "b.JSONL") && has(log_without_times(), "\nepoch 2 "));
}

TEST_F(Logs, ResumingAppendsAndOverwritingReplaces) {
  ASSERT_EQ(train_with(""), 0) << err;
  const std::string first = err;
  ASSERT_EQ(train_with("--resume --set train.epochs=3"), 0) << err;
  EXPECT_EQ(log_without_times(), first + err);
  ASSERT_EQ(train_with("--overwrite"), 0) << err;
  EXPECT_EQ(log_without_times(), err);
}

TEST_F(Logs, ARefusedRunLeavesTheFileAlone) {
  EXPECT_EQ(train_with("--set model.gru.size=-1"), 2);
  EXPECT_FALSE(std::filesystem::exists("run"));
  ASSERT_EQ(train_with(""), 0) << err;
  const std::string before = scratch.read("run/train.log");
  EXPECT_FALSE(has(before, "[error]"));
  for (const char* flags : {"", "--resume --set seed=5", "--overwrite --set data.train=missing.jsonl"}) {
    EXPECT_EQ(train_with(flags), 2) << flags;
    EXPECT_EQ(scratch.read("run/train.log"), before) << flags;
  }
}

TEST_F(Logs, TheErrorThatEndsARunIsItsLastLine) {
  scratch.write("a.jsonl", R"({"input": [1, 2], "target": [3e38]})");
  EXPECT_EQ(train_with(""), 1) << err;
  EXPECT_TRUE(lines(err).back().starts_with("error: The gradient was not finite")) << err;
  EXPECT_EQ(log_without_times(), err);
}

TEST_F(Logs, AFileThatCannotBeWrittenCostsOneWarning) {
  std::filesystem::create_directories("run/train.log");
  ASSERT_EQ(train_with("--quiet"), 0) << err;
  ASSERT_EQ(lines(err).size(), 2U) << err;
  EXPECT_TRUE(lines(err)[1].starts_with("warning: cannot write run/train.log")) << err;
}

TEST_F(Logs, AFileThatStandardErrorGoesToIsLeftToIt) {
  std::filesystem::create_directory("run");
  for (const char* flag : {"--resume", "--overwrite"}) {
    const std::array words{"gyre", "train", "job.json", "--out", "run", "--threads", "1", flag};
    const int saved = dup(STDERR_FILENO);
    const int file = creat("run/train.log", 0600);
    dup2(file, STDERR_FILENO);
    const int status = run_command_line(static_cast<int>(words.size()), words.data());
    dup2(saved, STDERR_FILENO);
    ::close(saved);
    ::close(file);
    EXPECT_EQ(status, 0);
    const std::string log = scratch.read("run/train.log");
    EXPECT_TRUE(log.starts_with("warning: ") && has(log, "\nFinished") && !has(log, "[info]")) << log;
  }
}

TEST_F(Logs, TheEnvironmentSetsTheLevelOfGyreAlone) {
  const spdlog::level::level_enum hosts_level = spdlog::default_logger()->level();
  struct Case {
    const char* levels;
    const char* flags;
    bool notes;
    bool warnings;
  };
  for (const Case& test : {Case{"", "", true, true},
                           {"WARN", "", false, true},
                           {"error", "--quiet", false, false},
                           {"debug", "--quiet", false, true},
                           {"gyre=info, off", "", true, true},
                           {"other=off", "", true, true},
                           {"loud", "", true, true}}) {
    setenv("SPDLOG_LEVEL", test.levels, 1);
    ASSERT_EQ(train_with(std::string("--overwrite ") + test.flags), 0) << err;
    EXPECT_EQ(has(err, "epoch 1"), test.notes) << test.levels;
    EXPECT_EQ(has(err, "b.JSONL"), test.warnings) << test.levels;
    EXPECT_EQ(has(err, "SPDLOG_LEVEL: unknown level"), std::string_view(test.levels) == "loud");
    EXPECT_EQ(spdlog::default_logger()->level(), hosts_level);
  }
  EXPECT_EQ(spdlog::get("gyre"), nullptr);
}

}  // namespace
}  // namespace gyre::testing
