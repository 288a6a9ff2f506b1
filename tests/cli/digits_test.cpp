// Series whose level dwarfs their variation, or that other series dwarf.
#include <cmath>

#include "cli/commands_fixture.hpp"
#include "core/messages/message.hpp"
#include "gyre/model/model.hpp"
#include "numpy/numpy.hpp"

namespace gyre::testing {
namespace {

/// In eighths, so that adding a level rounds nothing.
double wave(int step) { return std::round(80 * std::sin(step / 5.0)) / 8; }

std::string text(double value) { return Json(value).dump(); }

constexpr int examples = 40;
constexpr int steps = 3;

class Digits : public Commands {
 protected:
  /// Writes the wave around `level`, and trains on it. Gives the file's name.
  std::string train_on(const std::string& type, double level, const std::string& flags = "") {
    std::string csv = "y\n";
    std::string jsonl;
    std::string ts = "@targetLabel true\n@data\n";
    std::vector<double> x;
    std::vector<double> y;
    for (int i = 0; i < examples; ++i) {
      std::string row;
      for (int step = 0; step < steps; ++step)
        row += (step > 0 ? "," : "") + text(x.emplace_back(level + wave(i + step)));
      y.push_back(level + wave(i + steps));
      csv += text(level + wave(i)) + '\n';
      jsonl += message(R"({"input": [)", row, R"(], "target": )", text(y.back()), "}\n");
      ts += message(i == 5 ? "?" + row.substr(row.find(',')) : row, ':', text(y.back()), '\n');
    }
    scratch.write("a.csv", csv);
    scratch.write("a.jsonl", jsonl);
    scratch.write("a.ts", ts);
    write_npz("a.npz", {{"x", Tensor::of(x).reshaped({examples, steps})}, {"y", Tensor::of(y)}});
    const std::string file = type == "numpy" ? "a.npz" : "a." + type;
    scratch.write("job.json",
                  message(R"({"data": {"type": ")", type, R"(", "train": ")", file,
                          R"(", "scale": "standard", "split": {"valid": 0.25})",
                          type == "csv"  ? R"(, "targets": ["y"], "steps": 3, "horizon": 1)"
                          : type == "ts" ? R"(, "missing": "mean")"
                                         : "",
                          R"(}, "model": [{"type": "gru", "size": 3, "output": "last"}, "dense"], "loss": "gaussian",
           "train": {"epochs": 3, "optimizer": {"type": "adam", "learning_rate": 0.05}}})"));
    succeed("train job.json --out run --overwrite --threads 1 --quiet " + flags);
    return file;
  }

  Json first_prediction(const std::string& file) {
    return Json::parse(lines(succeed("predict run " + file + " --threads 1")).at(0)).at("output");
  }
};

TEST_F(Digits, ALevelChangesNoScoreAndOnlyShiftsPredictions) {
  for (const std::string type : {"csv", "jsonl", "ts", "numpy"}) {
    SCOPED_TRACE(type);
    const std::string file = train_on(type, 0);
    const Json wanted = Json::parse(succeed("eval run --threads 1"));
    const Json plain = first_prediction(file);

    train_on(type, 1e9);
    EXPECT_EQ(err.find("float32"), std::string::npos) << err;
    const Json scores = Json::parse(succeed("eval run --threads 1 --quiet"));
    EXPECT_EQ(err.find("float32"), std::string::npos) << err;
    for (const char* name : {"loss", "mae", "r2"})
      EXPECT_NEAR(scores.at(name).as_number(), wanted.at(name).as_number(), 1e-3) << name;
    if (type == "csv") {
      EXPECT_DOUBLE_EQ(scores.at("baseline").at("mae").as_number(), wanted.at("baseline").at("mae").as_number());
    }
    const Json shifted = first_prediction(file);
    EXPECT_NEAR(shifted.items()[0].as_number() - 1e9, plain.items()[0].as_number(), 1e-3);
    EXPECT_NEAR(shifted.items()[1].as_number(), plain.items()[1].as_number(), 1e-3);
    succeed("predict run " + file + " -o out.csv --threads 1");
    EXPECT_NE(scratch.read("out.csv").find(shifted.items()[0].dump()), std::string::npos);
    succeed("train job.json --out run --resume --set train.epochs=4 --threads 1");
    EXPECT_NE(scratch.read("run/report.html").find("− 1000000000"), std::string::npos);
  }
}

TEST_F(Digits, Float32KeepsTheDataUnitsAndSaysWhatItMisses) {
  const double wanted = first_prediction(train_on("csv", 1e5)).items()[0].as_number();
  const Tensor window =
      Tensor::of(std::vector{1e5 + wave(0), 1e5 + wave(1), 1e5 + wave(2)}).cast(float32).reshaped({steps, 1, 1});
  EXPECT_NEAR(Model::load("run").predict(window).values<float>()[0], wanted, 0.02);
  succeed("export run --format onnx -o a.onnx");
  EXPECT_NE(err.find("float32 has steps of 0.0078125"), std::string::npos) << err;

  train_on("csv", 1e9, "--set data.scale=none");
  EXPECT_NE(err.find("float32 has steps of 64"), std::string::npos) << err;
  train_on("csv", 100);
  succeed("export run --format onnx -o a.onnx --quiet");
  EXPECT_EQ(err, "");
}

TEST_F(Digits, WindowNormTreatsSeriesOfAnySizeAlike) {
  constexpr int rows = 8;
  const std::vector sizes{1e6, 1.0, 1e-3};
  std::string csv = "id,y\n";
  for (const double size : sizes) {
    for (int t = 0; t < rows; ++t) csv += message(size, ',', text(size * (20 + wave(t))), '\n');
  }
  for (int t = 0; t < rows; ++t) csv += "flat,0.1\n";
  scratch.write("a.csv", csv);
  for (const std::string options : {R"("center": "mean")", R"("center": "last")"}) {
    std::filesystem::remove_all("run");
    train(R"({"data": {"type": "csv", "train": "a.csv", "series": "id", "targets": ["y"], "steps": 5, "horizon": 1},
      "model": [{"type": "window_norm", "scale": true, )" +
          options + R"(, "layers": [{"type": "gru", "size": 3, "output": "last"}, "dense"]}],
      "loss": "mae", "train": {"epochs": 2}})");
    std::vector<double> values;
    for (const std::string& line : lines(succeed("predict run a.csv --threads 1")))
      values.push_back(Json::parse(line).at("output").items()[0].as_number());
    constexpr std::size_t windows = 4;
    ASSERT_EQ(values.size(), 4 * windows);
    for (std::size_t i = 0; i < 3 * windows; ++i)
      EXPECT_NEAR(values[i] / sizes[i / windows], values[i % windows] / sizes[0], 1e-4) << i;
    EXPECT_NEAR(values.back(), 0.1, 1e-7);
  }
}

TEST_F(Digits, WindowNormGivesBackTheLevelOfReadyCutWindows) {
  scratch.write("a.jsonl", R"({"input": [1e6, 3e6], "target": [5e6, 4e6]}
    {"input": [1, 3], "target": [5, 4]})");
  train(R"({"data": {"type": "jsonl", "train": "a.jsonl", "scale": "standard"}, "loss": "mae", "train": {"epochs": 2},
    "model": [{"type": "window_norm", "scale": true, "layers": [{"type": "gru", "size": 3, "output": "last"}, "dense"]}]})");
  const std::vector<std::string> rows = lines(succeed("predict run a.jsonl --threads 1"));
  const auto second = [&](std::size_t row) { return Json::parse(rows.at(row)).at("output").items()[1].as_number(); };
  EXPECT_NEAR(second(0) / 1e6, second(1), 1e-4);
  succeed("check job.json --set loss=gaussian");
  EXPECT_NE(err.find("use the student_t or the quantile loss"), std::string::npos) << err;
}

}  // namespace
}  // namespace gyre::testing
