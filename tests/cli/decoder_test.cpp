#include <algorithm>
#include <cmath>

#include "cli/commands_fixture.hpp"
#include "gyre/inference.hpp"
#include "gyre/layers/recurrent.hpp"
#include "io/safetensors.hpp"
#include "model/file/saved_model.hpp"

namespace gyre::testing {
namespace {

class Leaky : public RecurrentLayer {
 public:
  explicit Leaky(const Options& options) : RecurrentLayer(options) { add_state("trace", 2); }

 private:
  State step(const NeuralVariable& x, const State& state) override {
    return {tanh(mix_(concat(x, state[0], state[1]))), 0.5 * state[1] + slice(x, 1, 0, 2)};
  }

  Dense& mix_ = add<Dense>("mix", size());
};

class Decoders : public Commands {
 protected:
  Decoders() { scratch.write("pairs.tsv", "abca\tx y x\nb\ty x x y x\nac\ty\n"); }

  void write_config(const std::string& decoder) const {
    Json config = Json::parse(R"({
      "data": {"type": "sequence_pairs", "train": "pairs.tsv", "source": {"unit": "char"}},
      "model": [{"type": "embedding", "size": 3}, {"type": "gru", "size": 2, "bidirectional": true}],
      "loss": "cross_entropy", "train": {"optimizer": {"type": "sgd", "learning_rate": 1}, "epochs": 1}})");
    Json last = Json::parse(decoder);
    last["type"] = "decoder";
    last["embedding_size"] = 2;
    config["model"].push_back(last);
    scratch.write("job.json", config.dump());
  }

  void learn(const std::string& settings = {}) {
    succeed("train job.json --out run --overwrite --threads 1 --quiet " + settings);
  }

  std::vector<Json> predict(const std::string& arguments) {
    std::vector<Json> result;
    for (const std::string& line : lines(succeed("predict run --threads 1 " + arguments)))
      result.push_back(Json::parse(line));
    return result;
  }

  void expect_scores(const Json& wanted) {
    const std::vector<Json> scored = predict("pairs.tsv --score");
    ASSERT_EQ(scored.size(), 3);
    for (std::size_t i = 0; i < 3; ++i)
      EXPECT_NEAR(scored[i].at("score").as_number(), wanted.items()[i].as_number(), 2e-4);
  }
};

TEST_F(Decoders, ScoresAlignmentsAndAStepOfTrainingMatchPyTorch) {
  const Json cases = Json::parse(source_file("tests/cli/decoder_values.json"));
  for (const std::string& name : cases.keys()) {
    SCOPED_TRACE(name);
    const Json& wanted = cases.at(name);
    write_config(wanted.at("decoder").dump());
    learn("--set train.epochs=0");
    TensorFile file;
    for (const Variable& weight : load_model("run").weights) {
      Tensor& value = file.tensors[weight.name()] = weight.value();
      for (double i = 0; float& x : value.mutable_values<float>()) {
        x = static_cast<float>(0.7 * std::sin(static_cast<double>(weight.name().size()) + 1.3 * i * i));
        ++i;
      }
    }
    if (name == "own_tokens") file.tensors.at("decoder.output.bias").mutable_values<float>()[3] = 25;
    write_safetensors("first.safetensors", file);

    learn("--set train.epochs=0 --set train.init=first.safetensors");
    expect_scores(wanted.at("scores"));
    if (name != "no_attention") {
      const auto rows =
          predict("pairs.tsv --score --alignments")[2].at("alignment").as<std::vector<std::vector<double>>>();
      ASSERT_EQ(rows.size() * rows[0].size(), 4);
      for (int i = 0; i < 4; ++i)
        EXPECT_NEAR(rows[i / 2][i % 2], wanted.at("last_alignment").items()[i].as_number(), 1e-5);
    } else {
      expect_refusal("predict run pairs.tsv --alignments", "no attention");
    }
    learn("--set train.init=first.safetensors");
    expect_scores(wanted.at("scores_after_a_step"));
    if (name != "new_state") continue;
    // A ramp starts with teacher forcing.
    learn(R"(--set train.init=first.safetensors --set model.decoder.scheduled_sampling={"rate":1,"ramp_batches":1})");
    expect_scores(wanted.at("scores_after_a_step"));
  }
}

TEST_F(Decoders, AnyCellGivesTheSameInTrainingScoringAndSearch) {
  for (const char* decoder :
       {R"({"cell": {"type": "leaky", "size": 5, "layers": 2, "recurrent_dropout": 0.2}})",
        R"j({"cell": {"type": "cell", "size": 3, "state": ["h"], "step": ["h = tanh(dense('mix', x, h))"]},
             "attention": {"type": "dot", "size": 2}, "readout": ["dropout", "layer_norm"]})j"}) {
    registry.add<Leaky>("leaky");
    write_config(decoder);
    learn("--set model.gru={\"type\":\"conv1d\",\"size\":4,\"kernel\":1,\"stride\":2}");
    registry = Registry();

    double total = 0;
    for (const Json& line : predict("pairs.tsv --score")) total -= line.at("score").as_number();
    EXPECT_NEAR(total / 12, Json::parse(succeed("eval run pairs.tsv --threads 1")).at("loss").as_number(), 1e-5);

    const Model model = Model::load("run");
    const DecodeOptions options{.beam_size = 600, .best = 5, .length_penalty = 1, .max_length = 3, .alignments = true};
    const std::vector<Hypothesis> together = model.decode_text({"abcabca", "cab", "b"}, options)[1];
    const std::vector<Hypothesis> alone = model.decode_text({"cab"}, options)[0];
    ASSERT_EQ(together.size(), 5);
    for (std::size_t i = 0; i < 5; ++i) {
      EXPECT_EQ(together[i].text, alone[i].text);
      const Hypothesis scored = model.score_text({"cab"}, {alone[i].text}, {.alignments = true})[0];
      EXPECT_NEAR(together[i].log_probability, scored.score, 1e-5);
      ASSERT_EQ(together[i].alignment.shape(), Sizes({std::ssize(scored.tokens) + 1, 2}));
      EXPECT_NEAR(together[i].alignment.values<float>().back(), scored.alignment.values<float>().back(), 1e-5);
    }
  }
}

TEST_F(Decoders, RunTheManual) {
  const std::string page = source_file("docs/sequences.md");
  scratch.write("words.dict", code_blocks(page, "text").at(0));
  scratch.write("words.json", code_blocks(page, "json").at(0));
  std::vector<std::string> results;
  for (const std::string& line : lines(code_blocks(page, "sh").at(0)))
    results.push_back(succeed(line.substr(line.find(' ')) + " --threads 1"));
  EXPECT_EQ(Json::parse(results[1]).at("sequence_error"), Json(0));
  const std::vector<Json> at = Json::parse(lines(results[2]).at(3)).at("best").items();
  EXPECT_NEAR(std::exp(at.at(0).at("score").as_number()) + std::exp(at.at(1).at("score").as_number()), 1, 0.02);
  EXPECT_EQ(lines(results[3]).size(), 5);
  EXPECT_NE(scratch.read("runs/words/report.html").find("<th scope=\"row\">&#60;eos&#62;"), std::string::npos);
  EXPECT_NE(scratch.read("runs/words/report.html").find("<td>tack</td><td>T AE K</td>"), std::string::npos);
#include "sequences_model.inc"
  EXPECT_EQ(text, "T AE K");
  EXPECT_NEAR(score, at[at[0].at("output") == Json("AH T") ? 0 : 1].at("score").as_number(), 1e-5);
  EXPECT_THROW(model.predict(Tensor::zeros(int32, {1, 1})), InputError);

  // Either reference will do, and a phone that training never saw matches nothing.
  scratch.write("new.dict", ";;; comment\nCAT  K AA1 T\nact AE1 K TH\n\ncat(1) K AE1 T\n");
  const Json scores = Json::parse(succeed("eval runs/words new.dict"));
  EXPECT_NEAR(scores.at("sequence_error").as_number(), 2.0 / 3, 1e-9);
  scratch.write("new.dict", "cat K AA1 T\nact AE1 K TH\ncat(2) K AE1 T\n");
  EXPECT_NEAR(Json::parse(succeed("eval runs/words new.dict")).at("token_error").as_number(), 1.0 / 6, 1e-9);

  scratch.write("new.txt", "Cat\ntaxk\n");
  succeed("predict runs/words new.txt -o out.txt --max-length 2");
  EXPECT_EQ(lines(scratch.read("out.txt")).at(0), "K AE");
  EXPECT_NE(err.find(R"(new.txt:2: "x" is not in the vocabulary)"), std::string::npos) << err;
  EXPECT_NE(err.find("cut short"), std::string::npos) << err;

  succeed("predict runs/words new.txt -o out.csv");
  EXPECT_TRUE(scratch.read("out.csv").starts_with("output,score\nK AE T,-"));
  expect_refusal("export runs/words --format c -o out.c", "decoder");

  // Draws go by position, whatever the batches.
  std::string many;
  for (int i = 0; i < 140; ++i) many += "at\n";
  const auto drawn = model.decode_text(lines(many), {.temperature = 1, .seed = 3});
  succeed("predict runs/words " + scratch.write("many.txt", many) + " --temperature 1 --seed 3 -o out.txt");
  const std::vector<std::string> texts = lines(scratch.read("out.txt"));
  for (std::size_t i = 0; i < 140; ++i) EXPECT_EQ(texts.at(i), drawn[i][0].text);
  EXPECT_NEAR(std::ranges::count(texts, "AH T"), 140 * std::exp(score), 25);

  expect_refusal("predict runs/words new.txt --top-k 2", "give a temperature");
  expect_refusal("predict runs/words new.txt --temperature 1 --beam-size 2", "either");
  expect_refusal("predict runs/words new.txt --score", "new.txt:1: the target is empty");
}

TEST_F(Decoders, TextInAnApplicationIsComposedAsInAFile) {
  scratch.write("pairs.tsv", "\u00EA\u1EBFe\tx \u00E9\n\uD55Ce\ty\n");
  write_config(R"({"cell": {"type": "gru", "size": 3}})");
  learn();
  const std::vector<Json> wanted = predict("pairs.tsv --score");
  const std::vector<Hypothesis> scored =
      Model::load("run").score_text({"e\u0302e\u0302\u0301e", "\u1112\u1161\u11ABe"}, {"x e\u0301", "y"});
  for (std::size_t i = 0; i < 2; ++i) EXPECT_NEAR(scored[i].score, wanted.at(i).at("score").as_number(), 1e-6);
}

TEST_F(Decoders, ALikelyHeaderWithNamesOfItsOwnIsPointedOut) {
  write_config(R"({"cell": {"type": "gru", "size": 3}})");
  scratch.write("pairs.tsv", "word\tphones\nab\tx y\nb\ty x\n");
  succeed("check job.json");
  EXPECT_NE(err.find(R"(pairs.tsv:1: "word" and "phones" are read as a pair)"), std::string::npos) << err;
  succeed("check job.json --set data.source.column=word --set data.target.column=phones");
  EXPECT_EQ(err, "");
  scratch.write("pairs.tsv", "ab\tba\nbc\tcb\nca\tac\n");
  succeed("check job.json");
  EXPECT_EQ(err, "");
}

TEST_F(Decoders, AConfigsFaultsAreNamed) {
  write_config(R"({"cell": {"type": "gru", "size": 3}})");
  for (const auto& [setting, words] : std::vector<std::pair<std::string, std::string>>{
           {"model.decoder=dense", "the last layer must be a \"decoder\""},
           {"model.decoder.cell=dense", "model[2].cell: \"dense\" is no recurrent layer"},
           {"model.decoder.cell.bidirectional=true", "model[2].cell.bidirectional"},
           {"model.decoder.readout=pool", "each step alone"},
           {"model.decoder.attention=dot", "set \"size\""},
           {"model.gru.output=last", R"("attention": "none")"},
           {R"(data={"type":"text","train":"pairs.tsv","batch_size":1})", "sequence_pairs"}}) {
    expect_refusal("check job.json --set " + setting, words);
  }
  succeed("check job.json --set model.gru.output=last --set model.decoder.attention=none");
}

}  // namespace
}  // namespace gyre::testing
