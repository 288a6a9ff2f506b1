// `gyre check`, and the `--set` and the schema that go with it.
#include <algorithm>
#include <regex>

#include "cli/commands_fixture.hpp"
#include "io/config.hpp"

namespace gyre::testing {
namespace {

class Check : public Commands {
 protected:
  Check() {
    scratch.write("a.jsonl", R"({"input": [[1], [2]], "target": [[4], [3]]})");
    scratch.write("job.json", R"({"data": {"type": "jsonl", "train": "a.jsonl"}, "loss": "mse", "train": {"epochs": 0},
      "model": [{"type": "block", "layers": [{"type": "gru", "name": "rnn", "size": 2},
                  {"type": "chain", "frozen": true, "layers": [{"type": "dense", "size": 3}, "tanh"]}]}, "dense"]})");
  }

  /// The table of layers, with single spaces.
  std::string layers(const std::string& options) {
    const std::string text = succeed("check job.json " + options);
    return std::regex_replace(text.substr(text.find("\nblock") + 1), std::regex(" +"), " ");
  }
};

TEST_F(Check, ListsNestedLayersAndCountsEachParameterOnce) {
  EXPECT_EQ(layers(R"(--set model.rnn.size=4 --set train.groups={"parameters":"block.rnn.bias*","frozen":true})"),
            "block block [steps, batch, 3]\n"
            "block.rnn gru [steps, batch, 4] 60 24\n"
            "block.chain chain [steps, batch, 3]\n"
            "block.chain.0 dense [steps, batch, 3] 0 15\n"
            "block.chain.1 tanh [steps, batch, 3] 0 0\n"
            "dense dense [steps, batch, 1] 4 0\n"
            "total 64 39\n");
  succeed("train job.json --out run --threads 1");
  EXPECT_NE(scratch.read("run/report.html").find("block.chain.0"), std::string::npos);
}

TEST_F(Check, TakesTheHardwareOfTrain) {
  EXPECT_NE(succeed("check job.json --threads 7").find("7 threads"), std::string::npos);
}

TEST_F(Check, WarnsOfANumberAmongACellsInputs) {
  const auto warnings = [&](const std::string& value, const std::string& command = "check") {
    succeed(command + R"( job.json --set model.rnn={"type":"cell","size":2,"step":["one=1","h=one*)" + value + "\"]}");
    return err;
  };
  EXPECT_TRUE(
      warnings("dense('a',x,h,128)").starts_with("warning: job.json: model[0].layers[0].step[1]: line 2, column 21"));
  EXPECT_EQ(lines(err).size(), 3U) << err;
  EXPECT_NE(warnings("dense('a',x,h,128)", "train").find("constant column"), std::string::npos);
  for (const char* value : {"linear('a',2*64,x)", "dense('a',concat(x,h,-1))", "dense('a',x,layer_norm('n',2))",
                            "dense('a',x)*vector('v',64)"}) {
    EXPECT_TRUE(warnings(value).starts_with("warning")) << value;
  }
  for (const char* value : {"dense('a',x,2*h,one)", "dropout(maximum(h,0),0.1)+vector('v',1)*vector('w')+x"}) {
    EXPECT_EQ(warnings(value), "") << value;
  }
}

TEST_F(Check, TheSchemaTakesNullForWhatMayBeLeftOut) {
  const Json schema = Json::parse(succeed("schema"));
  const auto takes_null = [](const Json& option) {
    const Json& last = option.find("anyOf") != nullptr ? option.at("anyOf").items().back() : option;
    const auto holds = [&](const char* key, const Json& value) {
      const Json* all = last.find(key);
      return all == nullptr || *all == value || (all->is_array() && std::ranges::count(all->items(), value) > 0);
    };
    return last.find("$ref") == nullptr && holds("type", "null") && holds("enum", nullptr);
  };
  for (const auto& [prefix, section] :
       {std::pair{"", schema}, std::pair{"train.", schema.at("properties").at("train")}}) {
    for (const std::string& key : section.at("properties").keys()) {
      const bool parses = run("check job.json --set " + (prefix + key) + "=null") == 0;
      EXPECT_EQ(takes_null(section.at("properties").at(key)), parses) << key;
    }
  }
}

TEST(Settings, ReachNestedLayers) {
  const Json config = Json::parse(R"({"loss": "huber", "model": [
    {"type": "block", "name": "a", "layers": [{"type": "gru", "name": "rnn"}, "dense", "dense", "relu"]},
    {"type": "chain", "layers": ["relu", {"type": "add", "inputs": ["rnn", "maxout"]}]},
    {"type": "decoder", "cell": {"type": "lstm"}, "readout": "maxout"}]})");
  const auto with = [&](const std::string& path) {
    Json changed = config;
    apply_setting(changed, path + ".size=9");
    return changed;
  };
  for (const auto& [path, in_full] :
       std::vector<std::pair<std::string, std::string>>{{"model.rnn", "model.0.layers.0"},
                                                        {"model.gru", "model.0.layers.0"},
                                                        {"model.a.rnn", "model.0.layers.0"},
                                                        {"model.a.dense_2", "model.0.layers.2"},
                                                        {"model.chain.0", "model.1.layers.0"},
                                                        {"model.lstm", "model.2.cell"},
                                                        {"model.maxout", "model.2.readout"},
                                                        {"loss.huber", "loss"}}) {
    EXPECT_EQ(with(path).dump(), with(in_full).dump()) << path;
  }
  const auto refusal = [&](const std::string& path) -> std::string {
    try {
      return with(path).dump();
    } catch (const InputError& error) {
      return error.what();
    }
  };
  EXPECT_TRUE(refusal("model.relu").ends_with("write 0.layers.3 or 1.layers.0")) << refusal("model.relu");
  EXPECT_TRUE(refusal("model.rrn").ends_with("did you mean \"rnn\"?")) << refusal("model.rrn");
}

}  // namespace
}  // namespace gyre::testing
