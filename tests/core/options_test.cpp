#include "gyre/core/options.hpp"

#include <gtest/gtest.h>

#include "core/options/schema.hpp"
#include "io/config.hpp"
#include "support/backends.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

TypeFamily toy_layers() {
  const auto lstm = [](const Options& options) {
    options.optional<std::string>("name", "Its name.");
    options.required<int>("size", "Units.", at_least(1));
    options.get("output", "sequence", "What it gives.", one_of({"sequence", "last"}));
  };
  const auto dropout = [](const Options& options) {
    options.optional<std::string>("name", "Its name.");
    options.get("rate", 0.5, "The share | dropped.", fraction());
  };
  const auto chain = [](const Options& options) {
    options.optional<std::string>("name", "Its name.");
    options.typed_list("parts", "Its layers.", toy_layers(), true);
  };
  return {"layer", {{"lstm", "A cell.", lstm}, {"dropout", "Noise.", dropout}, {"chain", "Several.", chain}}};
}

void declare_toy(const Options& root) {
  root.typed_list("model", "The layers.", toy_layers(), true);
  const Options train = root.section("train", "How to train.");
  train.get("epochs", 10, "Passes.", at_least(0));
  train.get("metrics", std::vector<std::string>{"loss"}, "Scores.", one_of({"loss", "accuracy"}));
  const auto adam = [](const Options& options) { options.get("learning_rate", 0.001, "Step size.", above(0)); };
  train.typed("optimizer", "adam", "The rule.", {"optimizer", {{"adam", "Adam.", adam}}});
  train.sections("groups", "Parts.", [](const Options& group) { group.get("frozen", false, "Fixed."); });
}

Json filled_toy(const std::string& text) {
  const Options root(Json::parse(text, "toy.json"), "toy.json");
  declare_toy(root);
  root.finish();
  return root.filled();
}

TEST(Options, FillsDefaultsAndReadsThemBack) {
  const Json filled = filled_toy(R"({ // a comment
      "model": [{"type": "lstm", "size": 1e2, "name": null}, "dropout"], /* another */
      "train": {"metrics": "accuracy", "groups": {}}})");
  EXPECT_EQ(
      filled.dump(),
      R"({"model": [{"type": "lstm", "size": 100, "output": "sequence"}, {"type": "dropout", "rate": 0.5}], )"
      R"("train": {"epochs": 10, "metrics": ["accuracy"], "optimizer": {"type": "adam", "learning_rate": 0.001}, )"
      R"("groups": [{"frozen": false}]}})");
  EXPECT_TRUE(filled_toy(filled.pretty()) == filled);
}

TEST(Options, FaultsNameTheirPlaceAndRemedy) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"modle": ["dropout"]})", R"(modle: unknown key; did you mean "model"?)"},
      {R"({})", "model: is required"},
      {R"({"model": []})", "model: may not be empty"},
      {R"({"model": ["lstm"]})", "model[0].size: is required"},
      {R"({"model": ["LSTM"]})", R"(model[0]: unknown layer type "LSTM"; did you mean "lstm"?)"},
      {R"({"model": [{"type": "lstm", "size": 3, "input_size": 2}]})", "input_size: unknown key; leave it out"},
      {R"({"model": [3]})", "model[0]: expected an object"},
      {R"({"model": [{"size": 3}]})", "model[0].type: is required; expected one of lstm, dropout, chain"},
      {R"({"model": [{"Type": "lstm"}]})", R"(model[0].Type: unknown key; did you mean "type"?)"},
      {R"({"model": [{"type": "lstm", "units": 3}]})", R"(model[0].units: unknown key; did you mean "size"?)"},
      {R"({"model": [{"type": "lstm", "size": 3, "return_sequences": true}]})", R"(did you mean "output"?)"},
      {R"({"model": [{"type": "lstm", "size": 3, "rate": 0}]})", "it is an option of dropout, not of lstm"},
      {R"({"model": [{"type": "lstm", "size": "3"}]})", R"(size: expected a whole number, not the string "3")"},
      {R"({"model": [{"type": "lstm", "size": 2.5}]})", "size: expected a whole number, not 2.5"},
      {R"({"model": [{"type": "lstm", "size": 0}]})", "size: must be at least 1, not 0"},
      {R"({"model": [{"type": "lstm", "size": 4294967297}]})", "at most 2147483647"},
      {R"({"model": [{"type": "lstm", "size": 3, "size": 4}]})", "model[0].size: duplicate key"},
      {R"({"model": {"type": "chain", "parts": [{"type": "dropout", "rate": 1}]}})",
       "model.parts[0].rate: must be at least 0 and below 1"},
      {R"({"model": "dropout", "epochs": 3})", "epochs: unknown key; did you mean train.epochs?"},
      {R"({"model": "dropout", "train": {"lr": 3}})",
       "train.lr: unknown key; did you mean train.optimizer.learning_rate?"},
      {R"({"model": "dropout", "train": {"zzz": 3}})", "expected one of epochs, metrics, optimizer, groups"},
      {R"({"model": "dropout", "train": {"metrics": ["loss", "acuracy"]}})",
       R"(metrics[1]: unknown value "acuracy"; did you mean "accuracy"?)"},
      {R"({"model": "dropout", "train": {"groups": [{"frozen": 1}]}})",
       "train.groups[0].frozen: expected true or false"},
      {"{\"model\": \"dropout\",\n  }", "line 2, column 3: remove the comma"},
      {"{'model': 1}", "column 2: JSON's strings are in straight double quotes"},
      {R"({"model": True})", "write true, false or null"},
      {std::string("{}\0{", 4), "zero byte"},
      {std::string(100000, '['), "nested more than 64 levels"},
  };
  for (const auto& test : cases) {
    SCOPED_TRACE(test.first.substr(0, 100));
    expect_error([&] { filled_toy(test.first); }, {"toy.json: ", test.second});
  }
}

TEST(Options, KeepsAValueThatWasWorkedOutLater) {
  const Options options = {{"rate", 0.25}};
  EXPECT_EQ(options.get("rate", 0.5, ""), 0.25);
  EXPECT_FALSE(options.optional<int>("size", ""));
  options.fill("size", 7);
  EXPECT_EQ(options.filled().dump(), R"({"rate": 0.25, "size": 7})");
}

TEST(Options, SettingsAddressListsByNameTypeAndPosition) {
  const Scratch scratch;
  const std::string path = scratch.write(
      "c.json", "\xEF\xBB\xBF{\"model\": [{\"type\": \"lstm\", \"name\": \"rnn\"},\r\n \"dropout\", \"lstm\"]}");
  const std::vector<std::string> settings = {"model.rnn.size=256", "model.dropout.rate=0.1", "model[2].output=last",
                                             "data.train=[\"a=b\"]"};
  EXPECT_EQ(read_config(path, settings).dump(),
            R"({"model": [{"type": "lstm", "name": "rnn", "size": 256}, {"type": "dropout", "rate": 0.1}, )"
            R"({"type": "lstm", "output": "last"}], "data": {"train": ["a=b"]}})");
  const std::vector<std::pair<std::string, std::string>> faults = {{"model.rrn.size=1", R"(did you mean "rnn"?)"},
                                                                   {"model.lstm.size=1", "2 items have the type"},
                                                                   {"model.3.size=1", "only 3 items"},
                                                                   {"seed", "PATH=VALUE"},
                                                                   {"a..b=1", "empty step"},
                                                                   {"a={1", "the value: column"}};
  for (const auto& fault : faults) {
    expect_error([&] { read_config(path, {&fault.first, 1}); }, {"--set " + fault.first, fault.second});
  }
  expect_error([&] { read_config(scratch.write("big.json", std::string(max_config_bytes + 1, ' '))); },
               {"big.json", "limit"});
}

TEST(Options, SchemaAndReferenceComeFromTheDeclarations) {
  const Json schema = json_schema(declare_toy);
  EXPECT_EQ(schema.at("required").dump(), R"(["model"])");
  const std::vector<Json>& layers = schema.at("$defs").at("layer").at("anyOf").items();
  EXPECT_EQ(layers.at(1).at("properties").at("rate").dump(),
            R"({"type": ["number", "null"], "minimum": 0, "exclusiveMaximum": 1, )"
            R"("description": "The share | dropped.", "default": 0.5})");
  EXPECT_EQ(layers.back().dump(), R"({"enum": ["dropout"]})");

  const std::string page = markdown_reference(declare_toy);
  for (const char* row : {"| `train.groups[].frozen` | boolean | `false` | Fixed. |",
                          "| `size` | integer, at least 1 | required | Units. |",
                          "| `rate` | number, at least 0 and below 1 | `0.5` | The share \\| dropped. |"}) {
    EXPECT_NE(page.find(row), std::string::npos) << row << " is not in:\n" << page;
  }
  EXPECT_EQ(page.find("Its name."), page.rfind("Its name."));
}

TEST(Json, NumbersAndTextSurviveARoundTrip) {
  const Json json = {{"tenth", 0.1F}, {"third", 1.0 / 3}, {"large", std::int64_t{9007199254740993}}, {"text", "é\"\n"}};
  EXPECT_EQ(json.dump(), R"({"tenth": 0.1, "third": 0.3333333333333333, "large": 9007199254740993, "text": "é\"\n"})");
  EXPECT_TRUE(Json::parse(json.dump()) == json);
  EXPECT_FALSE(Json::parse("[1, 2]") == Json::parse("[1, 3]"));
}

}  // namespace
}  // namespace gyre::testing
