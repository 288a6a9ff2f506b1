#include <algorithm>
#include <cmath>

#include "cli/commands_fixture.hpp"
#include "gyre/core/layer_values.hpp"
#include "gyre/layers/recurrent.hpp"
#include "io/safetensors.hpp"

namespace gyre::testing {
namespace {

/// Its named values add up to its output, so a test can check them against each other.
class OpenGates : public RecurrentLayer {
 public:
  OpenGates(const Options& options, bool names) : RecurrentLayer(options), names_(names) {}

 private:
  State step(const NeuralVariable& x, const State& state) override {
    const NeuralVariable keep = sigmoid(keep_(concat(x, state[0])));
    const NeuralVariable fresh = tanh(fresh_(x));
    if (names_) name_value(*this, "keep", keep);
    if (names_) name_value(*this, "fresh", fresh);
    return {keep * state[0] + fresh};
  }

  bool names_;
  Dense& keep_ = add<Dense>("keep", size());
  Dense& fresh_ = add<Dense>("fresh", size());
};

class Showing : public Commands {
 protected:
  using Rows = std::vector<std::vector<double>>;

  Showing() {
    registry.add<Layer>("open", "", [this](const Options& options) -> std::unique_ptr<Layer> {
      return std::make_unique<OpenGates>(options, names_values);
    });
    scratch.write("rows.jsonl", R"({"input": [[1, 0], [2, 1], [0, 3]], "target": [[1], [2], [0]]}
                                   {"input": [[4, 1]], "target": [[3]]})");
  }

  void learn(const std::string& layers, const std::string& data = R"("type": "jsonl", "train": "rows.jsonl")",
             const std::string& loss = "mse") {
    scratch.write("job.json", R"({"train": {"epochs": 1}, "loss": ")" + loss + R"(", "data": {)" + data +
                                  R"(}, "model": [)" + layers + "]}");
    succeed("train job.json --out run --overwrite --threads 1 --quiet");
  }

  std::vector<Json> results(const std::string& arguments) {
    std::vector<Json> all;
    for (const std::string& line : lines(succeed("predict --threads 1 " + arguments))) all.push_back(Json::parse(line));
    return all;
  }

  static Rows rows_of(const Json& json) {
    Rows rows;
    for (const Json& row : json.items()) rows.push_back(row.as<std::vector<double>>());
    return rows;
  }

  static void expect_recurrence(const Json& line, const std::string& layer) {
    const Rows h = rows_of(line.at(layer));
    const Rows keep = rows_of(line.at(layer + ".keep"));
    const Rows fresh = rows_of(line.at(layer + ".fresh"));
    ASSERT_EQ(keep.size(), h.size());
    for (std::size_t t = 0; t < h.size(); ++t) {
      for (std::size_t i = 0; i < h[t].size(); ++i)
        EXPECT_NEAR(h[t][i], keep[t][i] * (t > 0 ? h[t - 1][i] : 0) + fresh[t][i], 1e-5);
    }
  }

  void copy_fixtures(const std::vector<std::string>& names) const {
    for (const std::string& name : names) scratch.write(name, source_file("tests/formats/v1/" + name));
  }

  static constexpr const char* open_model =
      R"({"type": "open", "name": "rnn", "size": 3, "input_dropout": 0.5}, "dense")";
  bool names_values = true;
};

TEST_F(Showing, ACellsValuesComeFromTheModelFileAlone) {
  learn(open_model);
  registry = Registry();
  const std::vector<Json> plain = results("run rows.jsonl");
  const std::vector<Json> shown = results("run rows.jsonl --show rnn.keep --show rnn.fresh --show rnn");
  ASSERT_EQ(shown.size(), 2);
  for (std::size_t row = 0; row < 2; ++row) {
    EXPECT_EQ(shown[row].at("output"), plain[row].at("output"));
    EXPECT_EQ(shown[row].at("rnn").items().size(), row == 0 ? 3 : 1);
    expect_recurrence(shown[row], "rnn");
  }
  expect_refusal("predict run rows.jsonl --show rnn.kep", R"("rnn.keep"? It can show rnn.keep, rnn.fresh, rnn, dense)");
}

TEST_F(Showing, TheManualsCommandShowsAGateOfEquations) {
  const std::vector<std::string> readme = code_blocks(source_file("README.md"), "json");
  scratch.write("moves.jsonl", readme.at(0));
  Json config = Json::parse(readme.at(1));
  config["model"].items()[0] = Json::parse(readme.at(2));
  scratch.write("moves.json", config.dump());
  succeed("train moves.json --out runs/moves --threads 1 --set train.epochs=1");
  const std::string command = code_blocks(source_file("docs/commands.md"), "sh").at(0);
  const Json line = results(command.substr(command.find("runs/")))[0];
  const Rows gate = rows_of(line.at("cell.f"));
  ASSERT_FALSE(gate.empty());
  EXPECT_TRUE(std::ranges::all_of(gate[0], [](double value) { return value > 0 && value < 1; }));
}

TEST_F(Showing, ValuesOfEquationsKeepTheirHeads) {
  learn(R"j({"type": "cell", "name": "rnn", "size": 4, "heads": 2, "state": {"S": ["heads", "head_size", "head_size"]},
             "step": ["k = normalize(split_heads(dense('k', x)))", "S = S + outer(k, k)", "return join_heads(k @ S)"]},
            "dense")j");
  const Json line = results("run rows.jsonl --show rnn.k --show rnn.S")[0];
  double expected = 0;
  for (std::size_t step = 0; step < 3; ++step) {
    const std::vector<double> k = rows_of(line.at("rnn.k").items().at(step)).at(1);
    EXPECT_NEAR(std::hypot(k.at(0), k.at(1)), 1, 1e-3);
    expected += k[0] * k[1];
    EXPECT_NEAR(rows_of(line.at("rnn.S").items().at(step).items().at(1)).at(0).at(1), expected, 1e-5);
  }
}

TEST_F(Showing, NamedValuesChangeNeitherTheGraphNorTheWeights) {
  learn(open_model);
  const TensorFile with = read_safetensors("run/model.safetensors");
  names_values = false;
  learn(open_model);
  const TensorFile without = read_safetensors("run/model.safetensors");
  EXPECT_EQ(with.metadata.at("graph"), without.metadata.at("graph"));
  EXPECT_NE(with.metadata.at("shown"), without.metadata.at("shown"));
  for (const auto& [name, value] : with.tensors)
    EXPECT_EQ(value.to_vector<float>(), without.tensors.at(name).to_vector<float>());
}

TEST_F(Showing, GroupsSharedLayersAndTakenKeysHaveNames) {
  learn(
      R"({"type": "block", "layers": [{"type": "open", "size": 2}, {"type": "shared", "layer": "open", "name": "again"}]},
           {"type": "dense", "name": "output"})");
  const Json line = results(
      "run rows.jsonl --show block.again --show block.again.keep --show block.again.fresh --show block "
      "--show output")[0];
  expect_recurrence(line, "block.again");
  EXPECT_EQ(line.at("block"), line.at("block.again"));
  EXPECT_EQ(line.at("output_shown").items().size(), 3);
}

TEST_F(Showing, ATableGetsAColumnForEachNumber) {
  learn(open_model);
  succeed("predict run rows.jsonl --show rnn.keep -o out.csv");
  const std::vector<std::string> table = lines(scratch.read("out.csv"));
  ASSERT_EQ(table.size(), 5);
  EXPECT_EQ(table[0], "example,step,output,rnn.keep_1,rnn.keep_2,rnn.keep_3");
  const Json row = Json::parse("[" + table[4] + "]");
  const Json keep = results("run rows.jsonl --show rnn.keep")[1].at("rnn.keep").items()[0];
  for (std::size_t i = 0; i < 3; ++i) EXPECT_EQ(row.items()[3 + i], keep.items()[i]);
  expect_refusal("predict run rows.jsonl --show rnn -o out.wav", "no room for --show");
}

TEST_F(Showing, EachColumnsValuesAreGroupedByExample) {
  scratch.write("ends.jsonl", R"({"input": [[1, 0], [2, 1], [0, 3]], "target": [1, 2]}
                                 {"input": [[0, 1], [1, 2]], "target": [3, 0]})");
  learn(R"({"type": "each_column", "layers": ["identity", {"type": "pool", "mode": "last"}, "dense"]})",
        R"("type": "jsonl", "train": "ends.jsonl", "scale": "none")");
  const Json line = results("run ends.jsonl --show each_column.identity --show each_column.pool")[1];
  EXPECT_EQ(rows_of(line.at("each_column.pool")), (Rows{{1}, {2}}));
  ASSERT_EQ(line.at("each_column.identity").items().size(), 2);
  EXPECT_EQ(rows_of(line.at("each_column.identity").items()[0]), (Rows{{0}, {1}}));
  expect_refusal("predict run ends.jsonl --show each_column.identity -o out.csv", "has a value at each step");
}

TEST_F(Showing, ADecodersValuesFollowWhatItWrote) {
  scratch.write("pairs.tsv", "a b c a\tx y x\nb\ty x x y x\na c\ty\n");
  learn(R"({"type": "embedding", "size": 3}, {"type": "decoder", "cell": {"type": "open", "size": 2}})",
        R"("type": "sequence_pairs", "train": "pairs.tsv")", "cross_entropy");
  const Json labels =
      read_safetensors("run/model.safetensors").json_at("signature").at("targets").items()[0].at("labels");
  const std::string search = "run pairs.tsv --min-length 2 --max-length 2 --beam-size 2";
  for (const Json& line : results(search + " --show decoder --show decoder.cell.keep")) {
    const Rows logits = rows_of(line.at("decoder"));
    ASSERT_EQ(logits.size(), 3);
    EXPECT_EQ(line.at("decoder.cell.keep").items().size(), 3);
    std::istringstream words(line.at("output").as_string());
    double score = 0;
    for (const std::vector<double>& step : logits) {
      std::string word;
      score += step[words >> word ? std::ranges::find(labels.items(), Json(word)) - labels.items().begin() : 0];
      double total = 0;
      for (const double logit : step) total += std::exp(logit);
      score -= std::log(total);
    }
    EXPECT_NEAR(score, line.at("score").as_number(), 1e-4);
  }
  expect_refusal("predict run pairs.tsv --show decoder --score", "leave --score out");
  expect_refusal("predict run pairs.tsv --show decoder -o out.txt", "name a .jsonl file");
}

TEST_F(Showing, FilesOfTheFirstReleaseShowTheLayersOfTheirConfig) {
  copy_fixtures({"start.txt", "reviews.txt", "pairs.tsv", "load.csv", "series.ts", "clips.tsv", "low.wav", "high.wav",
                 "steps.jsonl"});
  const std::vector<std::pair<std::string, std::string>> cases{
      {"text", "start.txt"},   {"words", "reviews.txt"}, {"decoder", "pairs.tsv"},   {"table", "load.csv"},
      {"series", "series.ts"}, {"speech", "clips.tsv"},  {"imported", "steps.jsonl"}};
  for (const auto& [name, file] : cases) {
    copy_fixtures({name + ".safetensors"});
    const std::string command = name + ".safetensors " + file;
    expect_refusal("predict " + command + " --show nothing", "It can show ");
    const std::size_t start = err.find("It can show ") + std::string("It can show ").size();
    const std::string first = err.substr(start, err.find_first_of(",\n", start) - start);
    std::vector<Json> shown = results(command + " --show " + first);
    for (Json& line : shown) {
      EXPECT_FALSE(line.at(first).items().empty()) << name;
      line.erase(first);
    }
    EXPECT_EQ(shown, results(command)) << name;
  }
}

TEST_F(Showing, AnOlderFileIsNotShownThroughOtherLayers) {
  learn(R"({"type": "open", "name": "rnn", "size": 3}, "tanh", "dense")");
  TensorFile file = read_safetensors("run/model.safetensors");
  file.metadata.erase("shown");
  write_safetensors("old.safetensors", file);
  expect_recurrence(results("old.safetensors rows.jsonl --show rnn --show rnn.keep --show rnn.fresh")[0], "rnn");

  std::string& config = file.metadata.at("config");
  config.replace(config.find("tanh"), 4, "relu");
  write_safetensors("other.safetensors", file);
  expect_refusal("predict other.safetensors rows.jsonl --show rnn", "compute something else");
  registry = Registry();
  expect_refusal("predict old.safetensors rows.jsonl --show rnn", "cannot be built from its config");
}

}  // namespace
}  // namespace gyre::testing
