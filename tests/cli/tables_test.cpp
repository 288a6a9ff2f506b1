#include <cmath>
#include <map>

#include "cli/commands_fixture.hpp"
#include "core/messages/message.hpp"
#include "data/audio/sound.hpp"
#include "numpy/numpy.hpp"

namespace gyre::testing {
namespace {

using Tables = Commands;

/// With all weights 0, a model that adds the window's last value back repeats it.
std::string repeating_model(const std::string& data, const std::string& loss) {
  return message(R"({"data": {"type": "csv", "train": "a.csv", "scale": "none", )", data, R"(},
    "model": [{"type": "window_norm", "layers": [{"type": "each_column", "layers": [
               {"type": "segments", "steps": 2}, {"type": "pool"}, "dense"]}]}],
    "initializer": "constant", "bias_initializer": "constant", "loss": )",
                 loss, R"(, "train": {"epochs": 0}})");
}

TEST_F(Tables, EvalShowsTheBaselineAndPredictRunsPastTheEnd) {
  scratch.write("a.csv",
                "shop,month,a,b\n\"=1,\"\"\",2023-09,1,10\n\"=1,\"\"\",2023-10,2,20\n\"=1,\"\"\",2023-11,4,-30\n"
                "\"=1,\"\"\",2023-12,7,-20\n");
  const std::string data = R"("series": "shop", "time": "month", "targets": ["a", "b"], "steps": 2, "horizon": 2)";
  train(repeating_model(data, R"("mse")"));
  const Json scores = Json::parse(succeed("eval run a.csv --threads 1"));
  EXPECT_DOUBLE_EQ(scores.at("baseline").at("mse").as_number(), (4 + 2500 + 25 + 1600) / 4.0);
  EXPECT_EQ(scores.at("baseline").at("mae"), scores.at("mae"));

  succeed("predict run a.csv -o out.csv --threads 1");
  const std::vector<std::string> rows = lines(scratch.read("out.csv"));
  ASSERT_EQ(rows.size(), 7U);
  EXPECT_EQ(rows[0], "shop,month,ahead,a,b");
  EXPECT_EQ(rows[1], R"("'=1,""",2023-11-01,1,2,20)");
  EXPECT_EQ(rows[6], R"("'=1,""",2024-02-01,2,7,-20)");

  expect_refusal(R"(check job.json --set data.inputs=["b","a"] --set model.0.channels=[1,0])",
                 "each_column predicts each input from itself");
  expect_refusal(
      R"(check job.json --set data.inputs=["a","b"] --set data.targets=b --set model.0.layers=["pool","dense"])",
      "channels: must be the targets' places among the inputs: [1]");

  std::filesystem::remove_all("run");
  scratch.write("job.json", repeating_model(data, R"({"type": "quantile", "quantiles": [0.1, 0.9]})"));
  succeed("train job.json --out run --threads 1 --quiet");
  succeed("predict run a.csv -o out.tsv --threads 1");
  EXPECT_EQ(lines(scratch.read("out.tsv")).at(0), "shop\tmonth\tahead\ta_q0.1\tb_q0.1\ta_q0.9\tb_q0.9");
  EXPECT_TRUE(scratch.read("out.tsv").ends_with("2\t7\t-20\t7\t-20\n"));
}

TEST_F(Tables, AForecastsColumnsAreCheckedAmongOtherLayers) {
  scratch.write("a.csv", "a,b\n1,10\n2,20\n4,30\n");
  scratch.write("job.json", repeating_model(R"("inputs": ["b", "a"], "targets": ["a", "b"], "steps": 2, "horizon": 1)",
                                            R"("mse")"));
  const std::string check = "check job.json --set initializer=null --set bias_initializer=null --set model=";
  const std::string apart = R"({"type":"each_column","layers":["pool","dense"]})";
  const std::string levelled = R"({"type":"window_norm","layers":["pool","dense"]})";
  expect_refusal(check + R"(["dropout",)" + apart + R"(,"bias"])", "each_column predicts each input from itself");
  expect_refusal(check + R"([{"type":"block","layers":["batch_norm",)" + levelled + "]}]", "among the inputs: [1, 0]");
  // A dense layer mixes the columns, before or after.
  succeed(check + R"([{"type":"dense","size":2},)" + apart + "]");
  succeed(check + R"([{"type":"window_norm","layers":["pool"]},"dense"])");
}

TEST_F(Tables, AMisspeltInputIsFoundBeforeTheDataLoads) {
  scratch.write("job.json", R"({"data": {"type": "jsonl", "train": "absent", "inputs": ["words"]}, "loss": "mse",
    "model": ["tanh", {"type": "block", "layers": ["relu", "add"]}, "add", "dense"]})");
  const std::string check = "check job.json --set model.";
  expect_refusal(check + R"(add.inputs=["block","word"])", R"(named "word"; did you mean "words"?)");
  expect_refusal(check + R"(add.inputs=["block","tan"])", R"(named "tan"; did you mean "tanh"?)");
  expect_refusal(check + R"(block.layers.add.inputs=["relu","inptu"])", R"(did you mean "input"?)");
  expect_refusal(check + R"(add.inputs=["block","words","input"])", "there is no file");
}

TEST_F(Tables, ALabelMayBeAnotherSpellingOfTheSameNumber) {
  scratch.write("a.csv", "text,label\n1,0\n2,1\n3,0\n4,7\n5,7\n6,1\n");
  scratch.write("b.csv", "text,label\n1,0.0\n2,1.00\n3,-0\n4,7.0\n5,7\n6,+1\n");
  scratch.write("code.csv", "text,label\n1,007\n");
  for (const char* parts : {R"("csv", "targets": "label", "steps": 1}, "model": ["dense"])",
                            R"("lines"}, "model": [{"type": "embedding", "size": 2}, "pool", "dense"])"}) {
    std::filesystem::remove_all("run");
    train(message(R"({"loss": "cross_entropy", "train": {"epochs": 0}, "data": {"train": "a.csv", "type": )", parts,
                  "}"));
    const std::string scores = succeed("eval run a.csv --threads 1");
    EXPECT_EQ(succeed("eval run b.csv --threads 1"), scores);
    expect_refusal("eval run code.csv", "007");
  }
}

TEST_F(Tables, AnyClassifierPredictsToATable) {
  follow_the_readme();
  const Json last = Json::parse(lines(out).back());
  succeed("predict runs/moves moves.jsonl -o out.csv --threads 1");
  const std::vector<std::string> rows = lines(scratch.read("out.csv"));
  EXPECT_EQ(rows.at(0), "example,label,label=down,label=up");
  EXPECT_TRUE(rows.at(4).starts_with("3,down," + last.at("output").items()[0].dump())) << rows[4];
}

TEST_F(Tables, TheManualsConfigsTrain) {
  std::string sales = "store,date,sold,price,holiday,region\n";
  std::string load = "date,load,wind\n";
  for (int day = 0; day < 62; ++day) {
    const std::string date = message(day < 31 ? "2024-07-" : "2024-08-", 1 + day % 31);
    for (const char* store : {"a", "b"}) sales += message(store, ',', date, ',', day % 7, ",2,", day % 2, ",north\n");
  }
  for (int hour = 0; hour < 400; ++hour)
    load += message("2024-01-", 1 + hour / 24, ' ', hour % 24, ":00,", hour % 24, ",3\n");
  scratch.write("sales.csv", sales);
  scratch.write("load.csv", load);
  const std::vector<std::string> configs = code_blocks(source_file("docs/tables.md"), "json");
  ASSERT_EQ(configs.size(), 3U);
  for (const std::string& config : configs) {
    scratch.write("job.json", config);
    succeed("train job.json --overwrite --threads 1 --set train.epochs=1");
    EXPECT_NE(Json::parse(succeed("eval runs/job --threads 1")).find("baseline"), nullptr);
  }
}

TEST_F(Tables, InitWritesAConfigThatRunsForEachKindOfData) {
  std::map<std::string, std::string> files;
  files["load.csv"] = "Readings\nNo;Date;Site;Sky;Load\n";
  files["moves.csv"] = "id,x,label\n";
  files["reviews.csv"] = "stars,review\n";
  files["a.ts"] = "@classLabel true 0 1\n@data\n";
  for (int i = 0; i < 24; ++i) {
    files["load.csv"] += message(i + 1, ";", 1 + i / 2, ".01.2024;", i % 2 == 0 ? "x" : "y", ";sun;",
                                 i == 5 ? "NA" : message(i, ",5"), '\n');
    files["moves.csv"] += message(i / 3, ',', i, ',', i / 3 % 2, '\n');
    files["reviews.csv"] += message(i % 2, ",\"well, it was ", i, "\"\n");
    files["a.ts"] += message(i, ",?,1:", i % 2, '\n');
    files["a.tsv"] += message(i % 2, "\t1\t2\t3\t4\t5\t6\t7\t", i, ".5\n");
    files["a.dict"] += message("w", i, " A B\n");
    files["pairs.tsv"] += message("w", i, "\tsay w", i, '\n');
    files["clips.csv"] += i == 0 ? "file,transcript\n" : message("sounds/no_1.wav,no", i % 2, "\n");
    files["a.txt"] += "To be, or not to be\n";
    files["tags.txt"] += "The DET\ncat NOUN\n\n";
    files["a.jsonl"] += message(R"({"input": [1.5, 2], "target": )", i, ".5}\n");
  }
  files["a-images-idx3-ubyte"] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 1, 1, 2};
  files["a-labels-idx1-ubyte"] = {0, 0, 8, 1, 0, 0, 0, 2, 0, 1};
  for (const auto& [name, text] : files) scratch.write(name, text);
  write_npz("a.npz", {{"x", Tensor::of<float>({2, 1}, {1, 2})}, {"y", Tensor::of<std::int32_t>({2}, {0, 1})}});
  std::filesystem::create_directory("sounds");
  Sound sound{8000, 1, {}};
  for (int i = 0; i < 4000; ++i) sound.samples.push_back(std::sin(static_cast<float>(i * i)));
  for (const char* name : {"yes_1", "yes_2", "no_1", "no_2"}) write_sound(message("sounds/", name, ".wav"), sound);

  const std::vector<std::pair<std::string, const char*>> cases{
      {"load.csv",
       R"({"type": "csv", "time": "Date", "series": "Site", "inputs": ["Sky", "Load"], "categories": ["Sky"],
                       "targets": ["Load"], "horizon": 1, "missing": "previous"})"},
      {"moves.csv", R"({"train": "moves.csv", "series": "id", "label": "label", "inputs": ["x"]})"},
      {"moves.csv --set data.targets=label --set data.horizon=null", R"({"targets": "label", "inputs": ["x"]})"},
      {"reviews.csv", R"({"type": "lines", "text_column": "review", "label_column": "stars"})"},
      {"a.ts", R"({"type": "ts", "missing": "previous"})"},
      {"a.tsv", R"({"type": "ts"})"},
      {"a.dict", R"({"type": "sequence_pairs", "format": "dictionary"})"},
      {"pairs.tsv", R"({"source": {"unit": "char"}, "target": {"unit": "word"}})"},
      {"clips.csv", R"({"type": "audio", "target_unit": "char"})"},
      {"a.txt", R"({"type": "text"})"},
      {"tags.txt", R"({"type": "tagged"})"},
      {"a.jsonl", R"({"type": "jsonl"})"},
      {"a.npz", R"({"type": "numpy"})"},
      {"a-images-idx3-ubyte", R"({"type": "idx"})"},
      {"sounds", R"({"type": "audio", "train": "sounds/*.wav", "label": "{label}_*"})"},
      {"sounds/no_1.wav sounds/no_2.wav", R"({"type": "audio_pair"})"}};
  for (const auto& [arguments, part] : cases) {
    std::filesystem::remove("job.json");
    succeed("init " + arguments + " -o job.json");
    const Json data = Json::parse(scratch.read("job.json")).at("data");
    const Json expected = Json::parse(part);
    for (const std::string& key : expected.keys()) EXPECT_EQ(data.at(key).dump(), expected.at(key).dump()) << arguments;
    succeed("train job.json --overwrite --threads 1 --set train.epochs=1");
  }
  expect_refusal("init a.ts -o job.json", "job.json exists");
  scratch.write("b.csv", files["load.csv"] + ";Total;x;;9\n");
  expect_refusal("init b.csv", R"(b.csv:27: "Total" cannot be read as a time)");
  scratch.write("b.csv", "date,v\n01/02/2024,1\n01/03/2024,2\n");
  expect_refusal("init b.csv", R"("month_first" (here: --set data.OPTION=VALUE))");
}

}  // namespace
}  // namespace gyre::testing
