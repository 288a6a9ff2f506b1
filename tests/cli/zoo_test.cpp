// The examples of docs/zoo.md.
#include "cli/commands_fixture.hpp"
#include "io/safetensors.hpp"

namespace gyre::testing {
namespace {

Tensor float_tensor(const Json& stored) {
  return Tensor::of(stored.at("shape").as<Sizes>(), stored.at("values").as<std::vector<float>>());
}

using ZooPage = Commands;

TEST_F(ZooPage, ItsBlocksLearn) {
  scratch.write("sums.jsonl", R"({"input": [1, -2, 3, 0], "target": [[1], [-1], [2], [2]]})");
  for (const std::size_t block : {0U, 2U, 3U}) {
    std::filesystem::remove_all("run");
    train(R"({"data": {"type": "jsonl", "train": "sums.jsonl"}, "loss": "mse",
              "train": {"epochs": 60, "optimizer": {"type": "adam", "learning_rate": 0.01}}, "model": )" +
          code_blocks(source_file("docs/zoo.md"), "json").at(block) + "}");
    EXPECT_LT(Json::parse(succeed("eval run sums.jsonl --threads 1")).at("loss").as_number(), 0.05) << block;
  }
}

TEST_F(ZooPage, MambaForCausalLMLoadsAndGivesTheSameLogits) {
  const Json original = Json::parse(source_file("tests/layers/zoo_values.json")).at("MambaForCausalLM");
  TensorFile file;
  for (const std::string& name : original.at("weights").keys())
    file.tensors[name] = float_tensor(original.at("weights").at(name));
  write_safetensors("mamba.safetensors", file);

  // With numbers for targets, the model predicts its logits and not probabilities.
  const Json& tokens = original.at("tokens");
  const Json example{{"input", tokens}, {"target", std::vector<Sizes>(tokens.items().size(), Sizes(5, 0))}};
  scratch.write("tokens.jsonl", example.dump());
  Json config = Json::parse(code_blocks(source_file("docs/zoo.md"), "json").at(1));
  config["data"] = {{"type", "jsonl"}, {"train", "tokens.jsonl"}, {"categories", "input"}, {"scale", "none"}};
  config["loss"] = "mse";
  scratch.write("job.json", config.dump());
  succeed(
      "train job.json --out run --threads 1 --set model[0].size=4 --set model[1].times=2 "
      "--set model[1].layers[1].size=4 --set model[1].layers[1].state_size=3");

  const Json logits = Json::parse(succeed("predict run tokens.jsonl --threads 1")).at("output");
  const std::vector<double> expected = original.at("logits").at("values").as<std::vector<double>>();
  ASSERT_EQ(logits.items().size() * 5, expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_NEAR(logits.items()[i / 5].items().at(i % 5).as_number(), expected[i], 1e-4) << i;
}

}  // namespace
}  // namespace gyre::testing
