#include <gtest/gtest.h>

#include <cmath>
#include <cstdio>
#include <sstream>

#include "cli/commands_fixture.hpp"
#include "data/audio/sound.hpp"
#include "gyre/cli/command_line.hpp"
#include "gyre/data/reader.hpp"
#include "gyre/inference.hpp"
#include "io/safetensors.hpp"
#include "model/allocations.hpp"
#include "runtime/cpu/codegen/generated_code.hpp"
#include "support/backends.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

TEST_F(Commands, TheReadmesExampleLearnsAndPredictsInOrder) {
  follow_the_readme();
  const std::string predictions = out;
  std::string labels;
  for (const std::string& line : lines(predictions)) labels += Json::parse(line).at("label").as_string() + ' ';
  EXPECT_EQ(labels, "up down up down ");

  ASSERT_NE(std::freopen("moves.jsonl", "r", stdin), nullptr);
  EXPECT_EQ(succeed("predict runs/moves/model.safetensors - -o out.jsonl --threads 1"), "");
  EXPECT_EQ(scratch.read("out.jsonl"), predictions);

  scratch.write("bad.jsonl", "{\"input\": [[1]]}\n{\"input\": [[1, 2]]}\n");
  expect_refusal("predict runs/moves bad.jsonl -o out.jsonl", "bad.jsonl:2");
  EXPECT_EQ(scratch.read("out.jsonl"), predictions);
  expect_refusal("predict runs/moves moves.jsonl -o ./moves.jsonl", "also read");
  expect_refusal("export runs/moves --format safetensors -o runs/moves/model.safetensors", "also read");
  expect_refusal("generate runs/moves", "text");
}

TEST_F(Commands, TheReadmesCellTakesThePlaceOfItsGru) {
  const std::vector<std::string> blocks = code_blocks(source_file("README.md"), "json");
  scratch.write("moves.jsonl", blocks.at(0));
  Json config = Json::parse(blocks.at(1));
  config["model"].items()[0] = Json::parse(blocks.at(2));
  train(config.dump());
  EXPECT_EQ(Json::parse(succeed("eval run moves.jsonl --threads 1")).at("accuracy"), Json(1));
}

TEST_F(Commands, RunTheManualOfTextAndAudio) {
  const std::string page = source_file("docs/text-and-audio.md");
  const std::vector<std::string> configs = code_blocks(page, "json");
  const auto learn = [&](std::size_t which, const std::string& settings) {
    scratch.write("job.json", configs.at(which));
    succeed("train job.json --out run --overwrite --threads 1 --quiet " + settings +
            R"( --set train.optimizer={"type":"adam","learning_rate":0.02})");
  };
  const auto label_of = [&](const std::string& file) {
    return Json::parse(succeed("predict run " + file)).at("label");
  };

  std::string reviews;
  std::string sentences;
  for (int i = 0; i < 10; ++i) {
    reviews += "good\tA fine film\nbad\tA dull film\n";
    sentences += "the D\ncat N\nsat V\n\n";
  }
  scratch.write("reviews.tsv", reviews);
  learn(0, "");
  EXPECT_EQ(label_of(scratch.write("new.txt", "a DULL film\n")), Json("bad"));
  scratch.write("train.conllu", sentences);
  learn(1, "");
  EXPECT_EQ(label_of(scratch.write("new.txt", "the cat sat\n")), Json::parse(R"(["D", "N", "V"])"));

  const auto save_tone = [&](const std::string& path, double pitch, double level, int frames) {
    Sound tone{8000, 1, {}};
    for (int i = 0; i < frames; ++i) tone.samples.push_back(static_cast<float>(level * std::sin(pitch * i)));
    write_sound(path, tone);
  };
  for (const char* folder : {"sounds/low", "sounds/high"}) std::filesystem::create_directories(folder);
  for (int i = 0; i < 5; ++i) {
    save_tone("sounds/low/" + std::to_string(i) + ".wav", 0.3 + 0.01 * i, 0.5, 400);
    save_tone("sounds/high/" + std::to_string(i) + ".wav", 2 + 0.01 * i, 0.5, 500);
  }
  learn(2, "");
  EXPECT_EQ(label_of("sounds/high/4.wav"), Json("high"));
  EXPECT_EQ(Json::parse(succeed("eval run sounds")).at("accuracy"), Json(1));
  expect_refusal("predict run sounds/high/4.wav -o x.wav", "audio_pair");

  save_tone("dry.wav", 0.1, 0.5, 16000);
  save_tone("gain2.wav", 0.1, 0.2, 16000);
  save_tone("gain8.wav", 0.1, 0.8, 16000);
  save_tone("gain7.wav", 0.1, 0.7, 16000);
  learn(3, "--set data.delay=0 --set data.steps=50");
  std::filesystem::create_directory("runs");
  std::filesystem::rename("run", "runs/amp");
  scratch.write("pairs.json", R"([{"input": "dry.wav", "target": "gain7.wav", "controls": {"gain": 0.7}}])");
  for (const std::string& line : lines(code_blocks(page, "sh").at(0))) succeed(line.substr(line.find(' ')));
  // The score is that of the sound that was written.
  const Sound wet = read_sound("wet.wav");
  const Sound wanted = read_sound("gain7.wav");
  ASSERT_EQ(wet.frames(), 16000);
  double error = 0;
  double signal = 0;
  for (std::size_t i = 200; i < 16000; ++i) {
    error += std::pow(wet.samples[i] - wanted.samples[i], 2);
    signal += std::pow(wanted.samples[i], 2);
  }
  EXPECT_NEAR(Json::parse(out).at("error_to_signal").as_number(), error / signal, 1e-5);
  EXPECT_LT(error / signal, 0.02);
  expect_refusal("predict runs/amp dry.wav -o x.wav", "give a value for the control \"gain\"");
  expect_refusal("predict runs/amp dry.wav -o x.wav --control gain=loud", "such as gain=0.7");
}

TEST_F(Commands, RunTheManualOfCtc) {
  const std::string page = source_file("docs/ctc.md");
  const std::string good = code_blocks(page, "json").at(0);
  scratch.write("strokes.jsonl", good);
  scratch.write("strokes.json", code_blocks(page, "json").at(1));
  std::vector<std::string> results;
  for (const std::string& line : lines(code_blocks(page, "sh").at(0)))
    results.push_back(succeed(line.substr(line.find(' ')) + " --threads 1"));
  const Json scores = Json::parse(results.at(1));
  EXPECT_EQ(scores.at("sequence_error"), Json(0));
  // The search and the loss add up the same alignments.
  double total = 0;
  for (const std::string& line : lines(results.at(2))) total -= Json::parse(line).at("score").as_number();
  EXPECT_NEAR(total / 3, scores.at("loss").as_number(), 1e-4);
  EXPECT_EQ(Json::parse(lines(results[2]).at(1)).at("best").items().at(0).at("output"), Json("bba"));
  EXPECT_NE(scratch.read("runs/strokes/report.html").find("bba"), std::string::npos);
  const Tensor frames = Tensor::of<float>({3, 1, 2}, {1, 0, 1, 0, 0, 1});
  EXPECT_EQ(Model::load("runs/strokes").decode({{"input", frames}}, {.beam_size = 8})[0][0].text, "ab");

  const std::string impossible = R"({"input": [[1, 0], [1, 0]], "target": "aa"})"
                                 "\n";
  scratch.write("odd.jsonl", good + impossible + R"({"input": [[1, 0], [1, 0], [0, 1]], "target": "ax"})");
  const Json odd = Json::parse(succeed("eval runs/strokes odd.jsonl"));
  EXPECT_NE(err.find("odd.jsonl:4: the transcript needs 3 steps, and the model's output has 2"), std::string::npos);
  EXPECT_NE(err.find(R"(odd.jsonl:5: "x")"), std::string::npos) << err;
  EXPECT_NEAR(odd.at("loss").as_number(), scores.at("loss").as_number(), 1e-6);
  EXPECT_EQ(odd.at("count"), Json(3));
  EXPECT_NEAR(odd.at("token_error").as_number(), 2.0 / 10, 1e-6);

  scratch.write("none.jsonl", impossible);
  expect_refusal("check strokes.json --set data.train=none.jsonl", "none.jsonl:1: the transcript needs 3");
  succeed(R"(check strokes.json --set model.0={"type":"conv1d","size":4,"kernel":2,"stride":2})");
  EXPECT_NE(err.find("strokes.jsonl:2: the transcript needs 4 steps, and the model's output has 2"), std::string::npos);
  expect_refusal("check strokes.json --set loss=cross_entropy", "use ctc");
  expect_refusal("predict runs/strokes strokes.jsonl --best 2", "a beam size of 1 cannot give the 2 best hypotheses");

  // The weights that are kept are those of the least error.
  succeed("train strokes.json --out best --threads 1 --set data.valid=odd.jsonl --set train.best_metric=token_error");
  double least = 1;
  for (const std::string& line : lines(scratch.read("best/metrics.jsonl")))
    least = std::min(least, Json::parse(line).at("valid").at("token_error").as_number());
  EXPECT_LT(least, 0.3);
  EXPECT_EQ(Json::parse(succeed("eval best")).at("token_error").as_number(), least);
}

TEST_F(Commands, TheInferencePagesExamplesAgreeWithPredict) {
  follow_the_readme();
  const std::string path = "runs/moves";

  auto model = gyre::Model::load(path);  // a run folder or a model file; or Model::from_bytes
  auto sequence = gyre::Tensor::of<float>({3, 1, 1}, {0.1F, 0.4F, 0.9F});  // [steps, batch, features]
  gyre::Tensor probabilities = model.predict(sequence);

  auto stream = model.stream();
  std::vector<float> output(stream.output_size());
  for (const float value : {0.1F, 0.4F, 0.9F}) stream.step({&value, 1}, output);
  auto state = stream.save();
  stream.reset();
  stream.restore(state);

  const Tensor printed = Tensor::of(Json::parse(lines(out).at(0)).at("output").as<std::vector<float>>());
  EXPECT_TRUE(close(probabilities.reshaped({2}), printed));
  EXPECT_TRUE(close(Tensor::of(output), printed));
  const std::string this_file = source_file("tests/cli/commands_test.cpp");
  for (const std::string& block : code_blocks(source_file("docs/inference.md"), "cpp")) {
    for (const std::string& line : lines(block))
      EXPECT_NE(this_file.find(line.substr(0, line.find("  //"))), std::string::npos) << line;
  }
}

TEST_F(Commands, ImportedWeightsPredictARowPerRealStepInRawUnits) {
  scratch.write("d.jsonl",
                "{\"input\": [1, 5, 1], \"target\": [[10], [30], [10]]}\n{\"input\": [5], \"target\": [[30]]}\n");
  write_safetensors("w.safetensors", {.tensors = {{"head.weight", Tensor::of<float>({1, 1}, {2})},
                                                  {"head.bias", Tensor::of<float>({1})}}});
  train(
      R"({"data": {"type": "jsonl", "train": "d.jsonl", "scale": "standard"}, "model": {"type": "dense", "name": "head"},
            "loss": "mse", "train": {"init": "w.safetensors", "epochs": 0}})");
  // 20 + 10 (2 (x - 3) / 2 + 1)
  EXPECT_EQ(succeed("predict run d.jsonl --threads 1"), "{\"output\": [[10], [50], [10]]}\n{\"output\": [[50]]}\n");
  succeed("export run --format safetensors -o out.safetensors --quiet");
  EXPECT_NE(err.find("scaled values"), std::string::npos);
  EXPECT_EQ(read_safetensors("out.safetensors").tensors.at("head.weight").item<float>(), 2);
}

TEST_F(Commands, SeveralHeadsArePredictedByName) {
  scratch.write("d.jsonl", "{\"x\": [1, 2], \"kind\": 1, \"load\": 7}\n{\"x\": [-1], \"kind\": 0, \"load\": 3}\n");
  train(R"({"data": {"type": "jsonl", "train": "d.jsonl", "inputs": "x", "targets": ["kind", "load"]},
            "model": [{"type": "gru", "name": "rnn", "size": 8, "output": "last"}, {"type": "dense", "name": "which"},
                      {"type": "dense", "name": "amount", "inputs": "rnn"}],
            "loss": [{"type": "cross_entropy", "output": "which", "target": "kind"}, {"type": "mse", "output": "amount", "target": "load"}],
            "train": {"optimizer": {"type": "adam", "learning_rate": 0.05}, "epochs": 150, "validate_every": 150}})");
  const Json first = Json::parse(lines(succeed("predict run d.jsonl --threads 1")).at(0));
  EXPECT_EQ(first.at("which_label").dump(), "1");
  EXPECT_NEAR(first.at("amount").items().at(0).as_number(), 7, 0.2);
}

TEST_F(Commands, ALanguageModelGeneratesWhatItLearned) {
  std::string text;
  for (int i = 0; i < 60; ++i) text += "aabé\n";
  scratch.write("t.txt", text);
  train(R"({"data": {"type": "text", "train": "t.txt", "steps": 10, "batch_size": 3},
            "model": [{"type": "embedding", "size": 4}, {"type": "lstm", "size": 12}, "dense"],
            "loss": "cross_entropy", "train": {"optimizer": {"type": "adam", "learning_rate": 0.05}, "epochs": 6}})");
  EXPECT_EQ(succeed("generate run --prompt aab --length 9 --temperature 0"), "aabé\naabé\naa\n");
  EXPECT_NE(succeed("generate run --temperature 9 --seed 1"), succeed("generate run --temperature 9 --seed 2"));
  for (const std::string narrow : {"--top-k 1", "--top-p 0.01"})
    EXPECT_EQ(succeed("generate run --prompt aab --length 4 --temperature 9 " + narrow), "aabé\naa\n");
  expect_refusal("generate run --prompt z", "\"z\" is not in the model's vocabulary");
  scratch.write("new.txt", "aab\n\n");
  const std::vector<std::string> predictions = lines(succeed("predict run new.txt --threads 1"));
  EXPECT_EQ(Json::parse(predictions.at(0)).at("label").items().at(2).as_string(), "é");
  EXPECT_EQ(predictions.at(1), R"({"output": [], "label": []})");
}

TEST_F(Commands, AStreamGivesWhatPredictDoesWithoutAllocating) {
  scratch.write("d.jsonl", R"({"input": [[1, 20], [2, 10], [4, 30]], "target": [[5.0], [7], [6]]})");
  std::mt19937 random(1);
  const Tensor input = random_tensor(random, float32, {9, 1, 2}, 0, 20);
  for (
      const std::string layers :
      {R"({"type": "lstm", "size": 3, "layers": 2, "initial_state": "learned", "dropout": 0.5})",
       R"({"type": "conv1d", "size": 3, "kernel": 3, "dilation": 2, "padding": "causal"}, "batch_norm")",
       R"({"type": "slstm", "size": 3, "zoneout": 0.2}, "layer_norm", {"type": "min_gru", "size": 2})",
       R"json({"type": "cell", "size": 3, "state": ["h", "c"], "step": ["c = c / 2 + dense('a', x, h)", "h = tanh(c)"]})json"}) {
    SCOPED_TRACE(layers);
    std::filesystem::remove_all("run");
    train(R"({"data": {"type": "jsonl", "train": "d.jsonl", "scale": "standard"}, "loss": "mse", "model": [)" + layers +
          R"(, "dense"], "train": {"optimizer": {"type": "adam", "learning_rate": 0.1}, "epochs": 2}})");
    const Model model = Model::load("run");
    Stream stream = model.stream();
    std::vector<float> outputs(9);
    const std::int64_t before = allocations();
    for (std::size_t t = 0; t < outputs.size(); ++t)
      stream.step(input.values<float>().subspan(2 * t, 2), {&outputs[t], 1});
    EXPECT_EQ(allocations(), before);
    EXPECT_TRUE(close(Tensor::of({9, 1, 1}, outputs), model.predict(input)));
  }
}

/// One example, whose target is an option.
class Constant : public Reader, public Split {
 public:
  explicit Constant(const Options& options) : value_(options.required<float>("value", "The only target.")) {}

  Dataset load(const DataContext& context) const override {
    return {.signature = {.inputs = {{.name = "input", .shape = {1}}}, .targets = {{.name = "target", .shape = {1}}}},
            .train = read("", Purpose::evaluate, context)};
  }
  std::shared_ptr<const Split> read(const std::string& /*path*/, Purpose purpose,
                                    const DataContext& /*context*/) const override {
    auto split = std::make_shared<Constant>(*this);
    split->has_target_ = purpose == Purpose::evaluate;
    return split;
  }

  std::int64_t examples() const override { return 1; }
  std::int64_t batches() const override { return 1; }
  Batch batch(std::int64_t /*epoch*/, std::int64_t /*index*/) const override {
    Batch result = {{"input", Tensor::zeros(float32, {1, 1, 1})}};
    if (has_target_) result["target"] = Tensor::full(float32, {1, 1, 1}, value_);
    return result;
  }

 private:
  float value_;
  bool has_target_ = true;
};

TEST_F(Commands, AProgramsOwnReaderReachesTheConfigAndTheSchema) {
  registry.add<Constant>("constant");
  train(R"({"data": {"type": "constant", "value": 4}, "model": "dense", "loss": "mse",
            "train": {"optimizer": {"type": "sgd", "learning_rate": 0.5}, "epochs": 1}})");
  EXPECT_NEAR(Json::parse(succeed("predict run any --threads 1")).at("output").items().at(0).items().at(0).as_number(),
              4, 1e-5);
  EXPECT_NE(succeed("schema").find("The only target."), std::string::npos);
  expect_refusal("check job.json --set data.valeu=1", "job.json: data.valeu: unknown key; did you mean \"value\"?");
}

TEST_F(Commands, FaultsInTheCommandLineGiveStatus2) {
  scratch.write("text", "not a model");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "a command is required"},
      {"trian x", "unknown command \"trian\"; did you mean \"train\"?"},
      {"train", "CONFIG is required"},
      {"train a b", "unexpected argument \"b\""},
      {"train a --resum", "unknown option --resum; did you mean \"--resume\"?"},
      {"train a --resume --overwrite", "excludes"},
      {"train a --threads 0", "--threads: must be from 1"},
      {"train absent.json", "absent.json: cannot be read"},
      {"generate m --length -1", "--length: expected a whole number"},
      {"generate m --temperature nan", "--temperature: expected a number"},
      {"generate .", "model.safetensors: cannot be read"},
      {"generate text", "text: not a valid safetensors file"},
      {"export m --format pdf -o x", "--format: unknown value \"pdf\""},
      {"export m --format safetensors -o no/x", "there is no folder no"},
      {"predict m f -o x.xlsx", "name a .jsonl or .csv file"},
      {"schema --plugin ./absent.so", "absent.so"},
  };
  for (const auto& [line, words] : cases) expect_refusal(line, words);
  EXPECT_NE(succeed("generate --help").find("--temperature"), std::string::npos);
}

TEST_F(Commands, TheVersionSaysWhatSpeedDependsOn) {
  const std::vector<std::string> facts = lines(succeed("--version"));
  ASSERT_EQ(facts.size(), 5);
  EXPECT_TRUE(facts[0].starts_with("gyre "));
  EXPECT_TRUE(facts[1].starts_with("BLAS: OpenBLAS "));
  EXPECT_EQ(facts[2], std::string("vector target: ") + cpu::row_kernels().target);
  EXPECT_EQ(facts.back(), std::string("generated code: ") + cpu::generated_instructions());
  EXPECT_EQ(facts[3], "threads: " + std::to_string(default_threads()));
}

TEST_F(Commands, TheConfigReferenceIsCurrent) {
  EXPECT_TRUE(succeed("schema --format markdown") == source_file("docs/config.md"))
      << "run: build/bin/gyre schema --format markdown > docs/config.md";
  EXPECT_NE(Json::parse(succeed("schema")).at("$defs").find("layer"), nullptr);
}

}  // namespace
}  // namespace gyre::testing
