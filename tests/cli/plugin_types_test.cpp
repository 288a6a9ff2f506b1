// A user's type with the name of a built-in one.
#include "cli/commands_fixture.hpp"
#include "gyre/layers/layers.hpp"
#include "train/jobs/builtin_readers.hpp"

namespace gyre::testing {
namespace {

class Tripling : public Layer {
 public:
  bool causal() const override { return true; }

 private:
  Expr compute_tensor(const Expr& x) override { return 3 * x; }
};

class Quartic : public Loss {
  Expr compute(const Expr& output, const Expr& target) const override { return square(square(output - target)); }
};

class Twos : public InitializerType {
  Tensor operator()(const Sizes& shape, std::uint64_t /*seed*/) const override {
    return Tensor::full(float32, shape, 2);
  }
};

class PluginTypes : public Commands {
 protected:
  PluginTypes() { scratch.write("a.jsonl", R"({"input": [[1]], "target": [[4]]})"); }

  void train_on(const std::string& layer, const std::string& loss = "mse") {
    std::filesystem::remove_all("run");
    train(R"({"data": {"type": "jsonl", "train": "a.jsonl", "scale": "none"}, "train": {"epochs": 0}, "model": [")" +
          layer + R"(", {"type": "dense", "initializer": {"type": "constant", "value": 2}, "bias": false}],
          "loss": ")" +
          loss + "\"}");
  }

  double loss() { return Json::parse(succeed("eval run a.jsonl --threads 1")).at("loss").as_number(); }
};

TEST_F(PluginTypes, ALayerWinsAndIsNotExportedAsTheBuiltInOne) {
  for (const char* name : {"relu", "identity", "dropout", "skip", "shared", "each_column", "mamba", "repeat"}) {
    registry = Registry();
    registry.add<Tripling>(name);
    train_on(name);
    EXPECT_EQ(loss(), 4) << name;
    expect_refusal("export run --format rtneural -o a.json", std::string("plugin:") + name);
    succeed("export run --format c -o " + std::string(name) + "_model.c");
    EXPECT_THROW(registry.add<Tripling>(name), Error);
  }
}

TEST_F(PluginTypes, ALossWinsAndIsNotScoredAsTheBuiltInOne) {
  for (const char* name : {"mse", "ctc", "cross_entropy"}) {
    registry = Registry();
    registry.add<Quartic>(name);
    train_on("identity", name);
    EXPECT_EQ(loss(), 16) << name;
    expect_refusal("export run --format rtneural -o a.json", std::string("plugin:") + name);
  }
}

TEST_F(PluginTypes, AnInitializerWins) {
  registry.add<Twos>("xavier");
  train(R"({"data": {"type": "jsonl", "train": "a.jsonl", "scale": "none"}, "train": {"epochs": 0}, "loss": "mse",
            "model": {"type": "dense", "initializer": "xavier", "bias": false}})");
  EXPECT_EQ(loss(), 4);
}

TEST_F(PluginTypes, AReaderWinsAndTheBuiltInOneDoesNotStandInForIt) {
  registry.add<Reader>("csv", "", make_jsonl_reader);
  train(R"({"data": {"type": "csv", "train": "a.jsonl", "scale": "none"}, "train": {"epochs": 0}, "loss": "mse",
            "model": "identity"})");
  EXPECT_EQ(loss(), 9);
  registry = Registry();
  expect_refusal("eval run a.jsonl", "not the built-in \"csv\"");
  expect_refusal("predict run a.jsonl", "--plugin");
}

TEST_F(PluginTypes, ARunGoesOnOnlyWithItsPlugin) {
  registry.add<Tripling>("relu");
  train_on("relu");
  succeed("check run/config.json");
  succeed("train job.json --out run --resume --threads 1");
  registry = Registry();
  expect_refusal("check run/config.json", "not the built-in \"relu\"");
  expect_refusal("train job.json --out run --resume --threads 1", "not the built-in \"relu\"");
}

TEST_F(PluginTypes, WhatGyreMakesItselfKeepsTheBuiltInTypes) {
  train_on("relu");
  succeed("export run --format rtneural -o a.json");
  for (const char* name : {"dense", "relu"}) registry.add<Tripling>(name);
  registry.add<Quartic>("mse");
  registry.add<Reader>("jsonl", "", make_idx_reader);
  succeed("import a.json -o imported.safetensors");
  EXPECT_EQ(Json::parse(succeed("eval imported.safetensors a.jsonl --threads 1")).at("loss").as_number(), 4);
  EXPECT_EQ(Json::parse(succeed("predict imported.safetensors a.jsonl --threads 1")).at("output"),
            Json::parse("[[2]]"));
  EXPECT_NE(succeed("init a.jsonl").find("\"jsonl\""), std::string::npos);
}

}  // namespace
}  // namespace gyre::testing
