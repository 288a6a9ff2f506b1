#include <csignal>

#include "cli/commands_fixture.hpp"
#include "gyre/data/reader.hpp"

namespace gyre::testing {
namespace {

/// Meets its signals in the middle of writing a file.
class SignalledReader : public Reader {
 public:
  explicit SignalledReader(const Options& options) : signals_(options.get("signals", std::vector<int>(), "")) {}

  Dataset load(const DataContext& /*context*/) const override {
    OutputFile file("out/result");
    file.write("half");
    for (const int signal : signals_) std::raise(signal);
    throw InputError("survived");
  }
  std::shared_ptr<const Split> read(const std::string& /*path*/, Purpose /*purpose*/,
                                    const DataContext& /*context*/) const override {
    return nullptr;
  }

 private:
  std::vector<int> signals_;
};

class SignalsDeathTest : public Commands {
 protected:
  SignalsDeathTest() {
    registry.add<SignalledReader>("signalled");
    scratch.write("job.json", R"({"data": "signalled", "model": "dense", "loss": "mse"})");
    std::filesystem::create_directory("out");
  }

  [[noreturn]] void run_and_exit(const char* command, const std::vector<int>& signals, void (*inherited)(int)) {
    for (const int signal : signals) std::signal(signal, inherited);
    const std::string setting = "data.signals=" + Json(signals).dump();
    const std::vector<const char*> words{"gyre", command, "job.json", "--set", setting.c_str()};
    std::_Exit(run_command_line(static_cast<int>(words.size()), words.data(), registry));
  }
};

TEST_F(SignalsDeathTest, OneThatEndsACommandLeavesNoPartialFile) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGUSR1}) {
    EXPECT_EXIT(run_and_exit("check", {signal}, SIG_DFL), ::testing::KilledBySignal(signal), "");
    EXPECT_TRUE(std::filesystem::is_empty("out")) << signal;
  }
}

TEST_F(SignalsDeathTest, OneThatIsIgnoredStaysSo) {
  EXPECT_EXIT(run_and_exit("check", {SIGHUP, SIGINT}, SIG_IGN), ::testing::ExitedWithCode(2), "survived");
}

TEST_F(SignalsDeathTest, OnlyASecondCtrlCEndsTrainingAtOnce) {
  EXPECT_EXIT(run_and_exit("train", {SIGHUP, SIGHUP, SIGPIPE, SIGXCPU, SIGTERM, SIGINT}, SIG_DFL),
              ::testing::ExitedWithCode(2), "survived");
  EXPECT_EXIT(run_and_exit("train", {SIGINT, SIGINT}, SIG_DFL), ::testing::KilledBySignal(SIGINT), "");
  EXPECT_TRUE(std::filesystem::is_empty("out"));
}

}  // namespace
}  // namespace gyre::testing
