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
  EXPECT_EQ(rows[1], R"("'=1,""",2023-11,1,2,20)");
  EXPECT_EQ(rows[6], R"("'=1,""",2024-02,2,7,-20)");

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

/// A header, and a line for each number from 0.
template <class Line>
std::string table_of(const std::string& header, int rows, const Line& line) {
  std::string text = header;
  for (int i = 0; i < rows; ++i) text += line(i) + '\n';
  return text;
}

std::string day_of_2024(int day) { return message("2024-", day < 31 ? "01-" : "02-", 1 + day % 31); }

TEST_F(Tables, InitDecidesWhatTheFileMakesPlain) {
  const std::vector<std::string> months{"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                        "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  struct Case {
    std::string name, text;
    const char* options;
  };
  const std::vector<Case> cases{
      {"a.csv",
       table_of("Date,sales\n", 36, [&](int i) { return message(months[11 - i % 12], '-', 23 - i / 12, ',', i); }),
       R"({"time": "Date", "time_format": "%b-%y"})"},
      {"a.csv",
       table_of("Date,Hour,load\n", 96, [](int i) { return message(day_of_2024(i / 24), ',', i % 24, ',', i); }),
       R"({"time": ["Date", "Hour"], "series": null})"},
      {"a.csv",
       table_of("unique_id,ds,y\n", 60, [](int i) { return message(i < 30 ? "NA," : "EU,", i % 30, ',', i % 7); }),
       R"({"time": "ds", "series": "unique_id", "inputs": ["y"]})"},
      {"a.csv",
       table_of("date,store,item,sales\n", 120,
                [](int i) {
                  return message(day_of_2024(i / 4), ',', i % 2, ',', i / 2 % 2, ',', 100 * (i % 4) + i / 4 % 5);
                }),
       R"({"series": ["store", "item"], "targets": ["sales"], "duplicates": null})"},
      {"a.csv",
       table_of("year,quarter,gdp\n", 40, [](int i) { return message(1990 + i / 4, ',', 1 + i % 4, ',', i * i); }),
       R"({"time": ["year", "quarter"], "time_format": "%Y %q"})"},
      {"a.csv", table_of("Jahr;Umsatz\n", 30, [](int i) { return message(2023 - i, ';', i * i); }),
       R"({"time": "Jahr", "inputs": ["Umsatz"]})"},
      {"a.csv",
       table_of(",rate\n", 40, [](int i) { return message(day_of_2024(i), ',', i == 7 ? "." : message(i, '%')); }),
       R"({"time": "column_1", "missing_marks": ["."], "inputs": ["rate"]})"},
      {"a.csv",
       table_of("Price,Close\nTicker,ACME\nDate,\n", 40, [](int i) { return message(day_of_2024(i), ",$", i); }),
       R"({"header_rows": 3, "time": "Date", "targets": ["Close"]})"},
      {"a.csv", table_of("", 40, [](int i) { return message(day_of_2024(i), ",sun,", i); }),
       R"({"columns": ["column_1", "column_2", "column_3"], "time": "column_1"})"},
      {"a.txt", table_of("", 60, [](int i) { return message(1 + i / 30, "  ", 1 + i % 30, ' ', i % 7, ".5 "); }),
       R"({"type": "csv", "series": "column_1", "time": "column_2", "targets": ["column_3"]})"},
      {"a.csv",
       table_of("V1,V2,V3,V4,V5,V6,V7,V8,V9\n", 3, [](int i) { return message('H', i, ",5,3,4,1,2,6,7,", i); }),
       R"({"layout": "wide", "time": null})"},
      {"a.tsf",
       "@relation r\n@attribute n string\n@attribute s date\n@frequency daily\n@data\nT1:2020-01-01 "
       "00-00-00:1,2,4,3,5\n",
       R"({"type": "csv", "layout": "wide", "time": "time"})"},
      {"a.txt", table_of("", 30, [](int i) { return message("I have w", i, ".\tIch habe w", i, '.'); }),
       R"({"type": "sequence_pairs"})"}};
  for (const Case& one : cases) {
    scratch.write(one.name, one.text);
    const Json data = Json::parse(succeed("init " + one.name)).at("data");
    const Json expected = Json::parse(one.options);
    for (const std::string& key : expected.keys())
      EXPECT_EQ((data.find(key) != nullptr ? data.at(key) : Json()).dump(), expected.at(key).dump()) << one.text;
  }
}

TEST_F(Tables, InitStopsAtWhatIsOpenAndEachChoiceThatItShowsWorks) {
  struct Case {
    std::string name, text;
    const char* question;
  };
  scratch.write("b.de", "eins zwei\ndrei\nvier\n");
  const std::vector<Case> cases{
      {"a.csv", table_of("Date,Close,2020\n", 40, [](int i) { return message(day_of_2024(i), ',', i, ',', i % 9); }),
       "what is to be predicted?"},
      {"a.csv", table_of("date,v\n", 40, [](int i) { return message(day_of_2024(i == 9 ? 8 : i), ',', i); }),
       R"(1 of 40 rows repeat a time in "date")"},
      {"a.csv",
       table_of("sent,paid,v\n", 40, [](int i) { return message(day_of_2024(i), ',', day_of_2024(50 - i), ',', i); }),
       "several columns hold dates"},
      {"a.csv",
       table_of("Datum,Stunde,y\n", 240, [](int i) { return message(day_of_2024(i / 24), ',', i % 24, ',', i); }),
       R"("Stunde" is the hour)"},
      {"a.csv", table_of("when,v\n", 40, [](int i) { return message("Woche ", 40 - i, " (2023),", i); }),
       R"("when" looks like the time)"},
      {"a.csv", table_of("date,v\n", 12, [](int i) { return message(i + 1, "/3/24,", i); }), "are ambiguous"},
      {"a.csv", table_of("city,v\n", 40, [](int i) { return message(i < 20 ? "Oslo," : "Bern,", i % 7); }),
       "are these series?"},
      {"a.txt", table_of("", 30, [](int i) { return message("I have w", i, ".\tIch habe w", i, ".\tby author ", i); }),
       "3 columns of text"},
      {"b.en", "one two\nthree\nfour\n", "ends in .de"},
      {"a.txt", "@relation r\n@attribute a numeric\n@data\n1\n", "ARFF"}};
  for (const Case& one : cases) {
    scratch.write(one.name, one.text);
    expect_refusal("init " + one.name, one.question);
    int tried = 0;
    for (std::string choice : lines(err)) {
      if (!choice.starts_with("  --set") || choice.find("PATTERN") != std::string::npos) continue;
      choice.resize(std::min(choice.find('#'), choice.size()));
      std::erase(choice, '\'');
      // The fixture cuts a line into words at each space.
      if (const std::size_t at = choice.find(", "); at != std::string::npos) choice.erase(at + 1, 1);
      // An answer may lead to the next question, but not to an error.
      EXPECT_TRUE(run("init " + one.name + choice) == 0 ||
                  (err.find("Add one of") != std::string::npos && err.find(one.question) == std::string::npos))
          << choice << ": " << err;
      ++tried;
    }
    EXPECT_GT(tried, 0) << one.question;
  }
}

TEST_F(Tables, EachCommandTellsWhatItReadAndWhatItLeftOut) {
  scratch.write("a.csv", table_of("Sales by day\ndate,shop,note,sold\n", 43, [](int i) {
                  return message(day_of_2024(i % 40), i < 40 ? ",North," : ",north,", "note", i, ',', i);
                }));
  const std::string summary =
      "read 43 rows of a.csv: 2 series, from 2024-01-1 to 2024-02-9, every day; 1 line without data at line 1; "
      R"(not used: "note")";
  for (const char* command :
       {"init a.csv -o job.json --set data.series=shop", "check job.json",
        "train job.json --out run --threads 1 --set train.epochs=0", "predict run a.csv --threads 1"}) {
    succeed(command);
    EXPECT_NE((out + err).find(summary), std::string::npos) << command << out << err;
    EXPECT_NE(err.find("a.csv:43: 1 series of 3 rows is left out"), std::string::npos) << command << err;
    EXPECT_NE(err.find(R"("north". There is also "North")"), std::string::npos) << command << err;
  }
  scratch.write("b.csv",
                table_of("t,region,v\n", 40, [](int i) { return message(i, i % 2 == 0 ? ",NA," : ",EU,", i); }));
  succeed("init b.csv --quiet");
  EXPECT_NE(err.find(R"(20 cells of "region" are NA or the like)"), std::string::npos) << err;
  succeed("init a.csv --quiet --set data.series=shop");
  EXPECT_NE(err.find(R"("note" is text with 43 different values)"), std::string::npos) << err;
}

}  // namespace
}  // namespace gyre::testing
