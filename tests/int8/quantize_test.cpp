#include <random>

#include <cstring>

#include "cli/commands_fixture.hpp"
#include "core/messages/message.hpp"
#include "gyre/model/model.hpp"
#include "io/safetensors.hpp"
#include "model/allocations.hpp"
#include "support/backends.hpp"

namespace gyre::testing {
namespace {

class Quantize : public Commands {
 protected:
  /// Rows of 12 numbers, the first `outlier` times the others, and a target that follows from the small ones.
  void write_numbers(double outlier = 1) {
    std::mt19937 random(1);
    std::string text;
    for (int row = 0; row < 64; ++row) {
      Json steps;
      double total = 0;
      for (int step = 0; step < 3 + row % 3; ++step) {
        std::vector<double> values = random_tensor(random, float64, {12}).to_vector<double>();
        total = values[1] - values[2];
        values[0] = outlier;
        steps.push_back(values);
      }
      text += Json{{"input", steps}, {"target", std::vector{total}}}.dump() + '\n';
    }
    scratch.write("a.jsonl", text);
  }

  void train_on_numbers(const std::string& layers, const std::string& settings = R"("epochs": 0)") {
    scratch.write("job.json",
                  message(R"({"data": {"type": "jsonl", "train": "a.jsonl", "valid": "a.jsonl", "scale": "none"},
        "loss": "mse", "model": [)",
                          layers, R"(], "train": {)", settings, "}}"));
    succeed("train job.json --out run --overwrite --threads 1 --quiet");
  }

  void train_on_text() {
    std::string text;
    for (int i = 0; i < 40; ++i) text += "a bad cab, a dab\n";
    scratch.write("a.txt", text);
    train(R"({"data": {"type": "text", "train": "a.txt", "split": {"valid": 0.25}, "steps": 8, "batch_size": 4},
        "model": [{"type": "embedding", "size": 16}, {"type": "lstm", "name": "rnn", "size": 16},
                  {"type": "dense", "tie": "embedding"}],
        "loss": "cross_entropy", "train": {"epochs": 1, "optimizer": {"type": "adam", "learning_rate": 0.02}}})");
  }

  Json json_of(const std::string& line) { return Json::parse(succeed(line + " --threads 1")); }

  const std::string quantize = "quantize run -o small.safetensors";
};

using Names = std::set<std::string>;

TEST_F(Quantize, ALanguageModelIsScoredAsEvalScoresItAndGenerates) {
  train_on_text();
  const Json result = json_of(quantize);
  const double before = json_of("eval run").at("loss").as_number();
  const double after = json_of("eval small.safetensors").at("loss").as_number();
  EXPECT_NEAR(result.at("float32").at("loss").as_number(), before, 1e-6);
  EXPECT_NEAR(result.at("int8").at("loss").as_number(), after, 1e-6);
  EXPECT_NEAR(result.at("change").at("loss").as_number(), after - before, 1e-6);
  EXPECT_NE(after, before);
  EXPECT_NEAR(after, before, 0.01 * before);
  EXPECT_TRUE(result.at("losers").items().empty());

  // The tied table is stored once.
  const TensorFile file = read_safetensors("small.safetensors");
  EXPECT_EQ(file.int8_tensors, (Names{"embedding.weight", "rnn.weight_hh_l0", "rnn.weight_ih_l0"}));
  EXPECT_EQ(file.tensors.size(), read_safetensors("run/model.safetensors").tensors.size());
  const std::string bytes = read_file("small.safetensors");
  std::int64_t header = 0;
  std::memcpy(&header, bytes.data(), sizeof header);
  EXPECT_EQ(result.at("int8_bytes").as_integer(), std::ssize(bytes) - 8 - header);
  EXPECT_EQ(file.metadata.at(model_version_key), "2");
  EXPECT_EQ(read_safetensors("run/model.safetensors").metadata.at(model_version_key), "1");

  const std::string options = " --prompt a --length 6 --temperature 0";
  EXPECT_EQ(succeed("generate small.safetensors" + options), succeed("generate run" + options));
  succeed("ensemble small.safetensors small.safetensors -o both.safetensors");
  EXPECT_EQ(read_safetensors("both.safetensors").int8_tensors.size(), 6U);
  EXPECT_NEAR(json_of("eval both.safetensors").at("loss").as_number(), after, 1e-4);
}

TEST_F(Quantize, ALayerThatIsLeftOutKeepsItsWeightsEvenIfTheyAreTied) {
  train_on_text();
  const Json result = json_of(quantize + " --skip embedding --skip rnn");
  EXPECT_EQ(result.at("layers").dump(), R"(["dense"])");
  const TensorFile file = read_safetensors("small.safetensors");
  EXPECT_EQ(file.int8_tensors, Names{"embedding.weight:0"});
  for (const auto& [name, value] : read_safetensors("run/model.safetensors").tensors)
    EXPECT_TRUE(close(file.tensors.at(name), value, 0)) << name;
}

TEST_F(Quantize, AnyLayerStaysCloseAndStreams) {
  write_numbers();
  std::mt19937 random(2);
  const Tensor x = random_tensor(random, float32, {4, 1, 12});
  for (const std::string layer :
       {R"({"type": "gru", "size": 16})", R"({"type": "conv1d", "size": 16, "kernel": 3, "padding": "causal"})",
        R"({"type": "mamba", "size": 12})",
        R"x({"type": "cell", "size": 16, "step": ["h = tanh(dense('a', x, h)) * sigmoid(dense('b', concat(x, h)))"]})x",
        R"x({"type": "cell", "size": 16, "heads": 2, "state": {"S": ["heads", "head_size", "head_size"]}, "step": [
               "k = split_heads(dense('k', x))", "S = S / 2 + outer(normalize(k), dense('v', k))",
               "return join_heads(dense('o', k @ S)) @ matrix('m', size, size)"]})x"}) {
    SCOPED_TRACE(layer);
    train_on_numbers(layer + R"(, {"type": "rnn", "size": 8, "output": "last"}, "dense")");
    json_of(quantize);
    const TensorFile file = read_safetensors("small.safetensors");
    for (const auto& [name, value] : file.tensors) {
      const bool is_matrix =
          value.rank() >= 2 && value.shape().back() >= 8 && !name.ends_with("A_log") && !name.ends_with("bias");
      EXPECT_TRUE(!is_matrix || file.int8_tensors.contains(name)) << name;
    }
    const Model model = Model::load("small.safetensors");
    const Tensor y = model.predict(x);
    EXPECT_TRUE(close(y, Model::load("run").predict(x), 0.02));
    EXPECT_FALSE(close(y, Model::load("run").predict(x), 1e-7));
    Stream stream = model.stream();
    std::vector<float> output(1);
    for (std::size_t step = 0; step < 4; ++step) stream.step(x.values<float>().subspan(12 * step, 12), output);
    EXPECT_NEAR(output[0], y.item<float>(), 1e-5);
  }
}

TEST_F(Quantize, ShownValuesAreThoseOfTheQuantisedModel) {
  write_numbers();
  train_on_numbers(
      R"x({"type": "cell", "name": "rnn", "size": 8, "step": ["h = tanh(dense('a', x, h))"]}, "pool", "dense")x");
  json_of(quantize + " --skip dense");
  const auto shown = [&](const std::string& model) {
    const std::string first = lines(succeed("predict " + model + " a.jsonl --show rnn.h --threads 1")).at(0);
    return Tensor::of(Json::parse(first).at("rnn.h").items().back().as<std::vector<float>>());
  };
  EXPECT_TRUE(close(shown("small.safetensors"), shown("run"), 0.02));
  EXPECT_FALSE(close(shown("small.safetensors"), shown("run"), 1e-5));
}

TEST_F(Quantize, TheLayerThatLosesTooMuchIsNamedAndBothRemediesWork) {
  // Beside the outlier, the other inputs have three levels.
  write_numbers(100);
  const std::string layers = R"({"type": "dense", "name": "first", "size": 16}, {"type": "batch_norm", "momentum": 1},
      {"type": "pool", "mode": "last"}, {"type": "dense", "name": "second"})";
  const std::string settings = R"("epochs": 30, "optimizer": {"type": "adam", "learning_rate": 0.02},
      "groups": [{"parameters": ["first"], "frozen": true}])";
  train_on_numbers(layers, settings);
  const Json plain = json_of(quantize);
  EXPECT_EQ(plain.at("losers").items().at(0).as_string(), "first");
  EXPECT_NE(err.find("train.quantize=true"), std::string::npos) << err;
  const double loss = plain.at("int8").at("loss").as_number();
  EXPECT_LT(json_of(quantize + " --skip first").at("int8").at("loss").as_number(), loss / 10);

  for (const char* more : {"", R"(, "accumulate": 2)"}) {
    train_on_numbers(layers, settings + R"(, "quantize": true)" + more);
    const Json trained = json_of(quantize);
    const double own = trained.at("int8").at("loss").as_number();
    EXPECT_LT(own, 0.7 * loss);
    EXPECT_EQ(trained.at("losers").dump(), R"(["first"])");
    EXPECT_NE(err.find("add --skip first"), std::string::npos) << err;
    double best = HUGE_VAL;
    for (const std::string& line : lines(read_file("run/metrics.jsonl")))
      best = std::min(best, Json::parse(line).at("valid").at("loss").as_number());
    EXPECT_NEAR(best, own, 1e-3 * own);
  }
}

TEST_F(Quantize, ADecoderTrainsWithRoundingAndDecodes) {
  scratch.write("pairs.tsv", "ab\tba\nabc\tcba\nc\tc\nbc\tcb\n");
  train(R"({"data": {"type": "sequence_pairs", "train": "pairs.tsv", "valid": "pairs.tsv",
               "source": {"unit": "char"}, "target": {"unit": "char"}},
      "model": [{"type": "embedding", "size": 8}, {"type": "gru", "size": 12},
                {"type": "decoder", "embedding_size": 8, "cell": {"type": "gru", "size": 12}}],
      "loss": "cross_entropy", "train": {"epochs": 30, "quantize": true, "validate_every": 30,
 "optimizer": {"type": "adam", "learning_rate": 0.05}}})");
  const Json scores = json_of(quantize).at("int8");
  EXPECT_EQ(scores.at("sequence_error").as_number(), 0);
  EXPECT_NEAR(Json::parse(lines(read_file("run/metrics.jsonl")).at(0)).at("valid").at("loss").as_number(),
              scores.at("loss").as_number(), 0.02 * scores.at("loss").as_number());
  const std::string decoded = succeed("predict small.safetensors pairs.tsv --beam-size 2 --threads 1");
  EXPECT_EQ(Json::parse(lines(decoded).at(1)).at("output").as_string(), "cba");
}

TEST_F(Quantize, BothFormsOfAModelWithAColumnFarFromZeroAreRounded) {
  std::string csv = "y\n";
  for (int row = 0; row < 60; ++row) csv += message(1'000'000'000 + row % 5, '\n');
  scratch.write("a.csv", csv);
  scratch.write("job.json", R"({"data": {"type": "csv", "train": "a.csv", "targets": ["y"], "steps": 4, "horizon": 1,
      "split": {"valid": 0.25}}, "model": [{"type": "gru", "size": 8, "output": "last"}, "dense"], "loss": "mse",
      "train": {"epochs": 0}})");
  succeed("train job.json --out run --threads 1");
  const Json result = json_of(quantize);
  const double loss = result.at("int8").at("loss").as_number();
  EXPECT_NEAR(loss, result.at("float32").at("loss").as_number(), 0.01 * loss);
  EXPECT_NEAR(json_of("eval small.safetensors").at("loss").as_number(), loss, 1e-6);
  const TensorFile file = read_safetensors("small.safetensors");
  for (const char* key : {"graph", "float64_graph"}) EXPECT_NE(file.metadata.at(key).find("int8"), std::string::npos);
}

TEST_F(Quantize, AStreamWithWeightsForEachHeadAllocatesNothing) {
  Stream stream = Model::load(message(std::getenv("GYRE_SOURCE_DIR"), "/tests/formats/v2/int8.safetensors")).stream();
  const std::vector<float> token{1};
  std::vector<float> output(stream.output_size());
  const std::int64_t before = allocations();
  for (int step = 0; step < 3; ++step) stream.step(token, output);
  EXPECT_EQ(allocations(), before);
}

TEST_F(Quantize, FaultsAreNamedAndLeaveNoFile) {
  write_numbers();
  train_on_numbers(R"({"type": "gru", "name": "rnn", "size": 4}, "pool", "dense")");
  expect_refusal(quantize + " --skip rn", "expected rnn");
  expect_refusal(quantize + " --skip rnn", "leaves nothing");
  expect_refusal("quantize run -o run/model.safetensors", "also read");
  expect_refusal("quantize run/checkpoint.safetensors -o small.safetensors", "is a checkpoint");
  expect_refusal(quantize + " --data-dir nowhere", "--no-scores");
  EXPECT_FALSE(std::filesystem::exists("small.safetensors"));

  EXPECT_EQ(json_of(quantize + " a.jsonl"), json_of(quantize));
  const Json on_validation = json_of(quantize);
  succeed("train job.json --out run --overwrite --threads 1 --set data.valid=null --set data.test=a.jsonl");
  EXPECT_EQ(json_of(quantize), on_validation);
  EXPECT_NE(err.find("its test split"), std::string::npos) << err;
  std::filesystem::remove("a.jsonl");
  EXPECT_EQ(json_of(quantize + " --no-scores").find("int8"), nullptr);
  expect_refusal("quantize small.safetensors -o again.safetensors", "quantised already");
  expect_refusal("export small.safetensors --format npz -o a.npz", "cannot hold int8");

  write_numbers();
  train_on_numbers(R"("pool", {"type": "dense", "bias": false})");
  TensorFile broken = read_safetensors("run/model.safetensors");
  broken.tensors.begin()->second.mutable_values<float>()[0] = NAN;
  write_safetensors("run/model.safetensors", broken);
  expect_refusal(quantize, "is not finite");
}

TEST_F(Quantize, AnInt8TensorNeedsItsScales) {
  TensorFile file{{{"w", Tensor::of<float>({2, 2}, {127, -3, 0, 254})}}, {{model_version_key, "2"}}};
  file.int8_tensors = {"w"};
  write_safetensors("w.safetensors", file, Checksum::omit);
  const std::string good = read_file("w.safetensors");
  EXPECT_TRUE(good.ends_with(std::string("\x7f\xfd\0\x7f", 4)));
  EXPECT_TRUE(close(parse_safetensors(good, "w").tensors.at("w"), file.tensors.at("w"), 0));
  for (const auto& [from, to, words] :
       std::vector<std::array<std::string, 3>>{{"w:scale", "w:other", "lacks a float32 scale"},
                                               {"[2, 1]", "[1, 2]", "lacks a float32 scale"},
                                               {"[2, 2]", "[2, 3]", "cannot have 4 bytes"},
                                               {R"("2")", R"("1")", "unsupported type"}}) {
    std::string bytes = good;
    bytes.replace(bytes.find(from), from.size(), to);
    expect_error([&] { parse_safetensors(bytes, "w"); }, {words});
  }
}

TEST_F(Quantize, TheManualsCommandsRun) {
  train_on_text();
  int commands = 0;
  for (const std::string& line : lines(source_file("docs/quantization.md"))) {
    if (!line.starts_with("gyre ")) continue;
    succeed(line.substr(line.find(' ')) + " --threads 1");
    ++commands;
  }
  EXPECT_GT(commands, 0);
}

}  // namespace
}  // namespace gyre::testing
