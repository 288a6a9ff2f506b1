// Scores that would be better than the truth, or would mean nothing.
#include <cmath>

#include "cli/commands_fixture.hpp"
#include "core/messages/message.hpp"
#include "data/audio/sound.hpp"

namespace gyre::testing {
namespace {

class Scoring : public Commands {
 protected:
  void expect_warning(const std::string& line, const std::string& words) {
    succeed(line);
    EXPECT_NE(err.find(words), std::string::npos) << line << ": " << err;
  }

  /// A table with a column "x" and the target "y", whose last quarter is for validation.
  void write_job(int rows, const std::function<double(int)>& target, const std::string& loss) {
    std::string csv = "x,y\n";
    for (int row = 0; row < rows; ++row) csv += message(row % 7, ',', target(row), '\n');
    scratch.write("a.csv", csv);
    scratch.write("job.json",
                  R"({"data": {"type": "csv", "train": "a.csv", "targets": ["y"], "steps": 1, "target_rows": "last",
      "split": {"valid": 0.25}}, "model": ["pool", "dense"], "initializer": "constant", "bias_initializer": "constant",
      "train": {"epochs": 0}, "loss": )" +
                      loss + "}");
  }

  const std::string training = "train job.json --out run --overwrite --threads 1 --quiet";
  const std::string eval = "eval run --threads 1 --quiet";
};

TEST_F(Scoring, APredictionThatIsNanIsWrong) {
  scratch.write("a.jsonl", "{\"input\": [1], \"target\": \"a\"}\n{\"input\": [2], \"target\": \"b\"}\n");
  scratch.write("bad.jsonl", "{\"input\": [-1], \"target\": \"a\"}\n{\"input\": [-2], \"target\": \"b\"}\n");
  const std::string cell = R"({"type": "cell", "size": 2, "step": ["h = tanh(dense('a', log(x), h)) "]})";
  train(R"({"data": {"type": "jsonl", "train": "a.jsonl"}, "model": [)" + cell +
        R"(, "pool", "dense"], "loss": "cross_entropy", "train": {"epochs": 0}})");
  EXPECT_EQ(Json::parse(succeed(eval + " a.jsonl")).find("not_finite"), nullptr);
  expect_warning(eval + " bad.jsonl", "2 of the predictions are NaN");
  EXPECT_EQ(Json::parse(out).at("accuracy").as_number(), 0);
  EXPECT_EQ(Json::parse(out).at("not_finite").as_integer(), 2);

  succeed(training + R"( --set data.target_unit=char --set loss=ctc --set model.1=tanh)");
  scratch.write("bad.jsonl", "{\"input\": [-1], \"target\": \"\"}\n");
  expect_warning(eval + " bad.jsonl", "1 of the predictions are NaN");
  EXPECT_EQ(Json::parse(out).at("sequence_error").as_number(), 1);
}

TEST_F(Scoring, ASplitThatLacksAClassIsNamed) {
  write_job(40, [](int row) { return row < 5 ? 1 : 0; }, R"("cross_entropy")");
  for (const std::string& command : {training, eval, std::string("check job.json")})
    expect_warning(command, R"(the class "1" is absent from the validation split)");
  std::erase(out, ' ');
  EXPECT_NE(out.find("02510\n150\n"), std::string::npos) << out;
  write_job(40, [](int row) { return row < 5 ? 2 : row % 2; }, R"("cross_entropy")");
  expect_warning(training, R"(the class "2" is absent)");
}

TEST_F(Scoring, TheReportCountsTheWholeSplit) {
  // With all weights 0, the model always gives the first class.
  write_job(2400, [](int row) { return row % 600 >= 590 ? 1 : 0; }, R"("cross_entropy")");
  for (const char* flags : {"", " --set data.target_rows=all --set model.0=tanh"}) {
    succeed(training + flags);
    EXPECT_EQ(err, "");
    EXPECT_NE(scratch.read("run/report.html").find("0 (10)"), std::string::npos) << flags;
    EXPECT_NE(scratch.read("run/report.html").find(">590<"), std::string::npos) << flags;
  }
}

TEST_F(Scoring, AConstantTargetHasNoR2) {
  write_job(40, [](int row) { return row < 30 ? 2 + row % 3 : 3; }, R"("mse")");
  expect_warning(training, R"("y" is constant throughout the validation split)");
  EXPECT_TRUE(Json::parse(succeed(eval)).at("r2").is_null());
  expect_refusal("check job.json --set train.best_metric=r2", "r2 has no value");
}

TEST_F(Scoring, QuantilesWithoutTheMedianSayWhichIsScored) {
  write_job(40, [](int row) { return row; }, R"({"type": "quantile", "quantiles": [0.05, 0.9]})");
  for (const std::string& command : {training, eval}) expect_warning(command, "score the quantile 0.9,");
  succeed(training + " --set loss.quantiles=[0.05,0.5]");
  EXPECT_EQ(err, "");
}

TEST_F(Scoring, EvalSaysThatTheDataHasChanged) {
  write_job(40, [](int row) { return row; }, R"("mse")");
  succeed(training);
  succeed(eval);
  EXPECT_EQ(err, "");
  write_job(32, [](int row) { return row; }, R"("mse")");
  for (const std::string model : {"run", "run/model.safetensors"})
    expect_warning("eval --threads 1 " + model, "the data is not what the model was trained on");
}

TEST_F(Scoring, ASilentTargetIsRefused) {
  Sound sound{.sample_rate = 8000, .channels = 1, .samples = std::vector<float>(400)};
  write_sound("silent.wav", sound);
  for (std::size_t i = 0; i < sound.samples.size(); ++i) sound.samples[i] = std::sin(static_cast<float>(i));
  write_sound("dry.wav", sound);
  scratch.write("job.json", R"({"data": {"type": "audio_pair", "train": [{"input": "dry.wav", "target": "silent.wav"}],
    "delay": 0, "warm_up": 0, "batch_size": 1}, "model": ["dense"], "loss": "mse"})");
  expect_refusal("check job.json", "silent.wav is silent");
  expect_warning(
      R"(check job.json --set data.train=[{"input":"dry.wav","target":"dry.wav"},{"input":"dry.wav","target":"silent.wav"}])",
      "silent.wav is silent");
}

}  // namespace
}  // namespace gyre::testing
