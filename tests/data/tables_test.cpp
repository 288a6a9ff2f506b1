#include <cmath>
#include <filesystem>
#include <map>

#include "core/messages/message.hpp"
#include "data/table/row_parser.hpp"
#include "data/tables_fixture.hpp"
#include "numpy/numpy.hpp"

namespace gyre::testing {
namespace {

TEST(RowParser, FollowsQuotesWhereverTheTextIsCut) {
  const std::string text =
      "a, \"b,\"\"c\"\"\" ,5\" disk,,\n\n \"\",\n\"two\nlines\",\"a \"stray\" one\"\n,last\n\"open\n";
  for (std::size_t cut = 0; cut <= text.size(); ++cut) {
    RowParser parser(',');
    std::string rows;
    for (const std::string& piece : {text.substr(0, cut), text.substr(cut)}) {
      parser.feed(piece, [&](std::span<const std::string> cells, std::size_t width) {
        rows += message(parser.line(), ':', width);
        for (const std::string& cell : cells) rows += '[' + cell + ']';
      });
    }
    EXPECT_EQ(rows, "1:5[a][b,\"c\"][5\" disk]2:03:24:2[two\nlines][a \"stray\" one]6:2[][last]");
    EXPECT_TRUE(parser.within_row());
  }
}

TEST_F(Tables, FilesAsPeopleSaveThemGiveTheSameWindows) {
  const std::string expected = "1.5,1200.25 > -3|1200.25,-3 > 4";
  for (const char* text : {
           "t,v\n2024-01-11,1.5\n2024-01-12,1200.25\n2024-01-13,-3\n2024-01-14,4",
           "\xEF\xBB\xBF\"V\";\"T\"\r\n1,5;11.01.2024\r\n;\r\n1.200,25;12.01.2024\r\n-3;13.01.2024\r\n4;14.01.2024\r\n",
           "Load, by day\n\nt\tv\tnote\n1/14/2024\t4\t\n1/11/2024\t 1.5\ta, "
           "b\n1/13/2024\t(3)\t\n1/12/2024\t1200.25\t\n\n",
           "n,t,v\r\"a\rb\",11/01/2024,+1.5\r,12/01/2024,\"1,200.25\"\r,13/01/2024,-3e0\r,14 Jan 2024,4\r",
       }) {
    EXPECT_EQ(csv(text, forecast), expected) << text;
  }
  EXPECT_EQ(csv("1 1.5\n2 1200.25\n3 -3\n4 4\n", forecast + R"(, "columns": ["t", "v"], "delimiter": " ")"), expected);
  EXPECT_EQ(
      csv("y,m,v,code\n2024.0,2.0,5,1.0\n2024,1,4,1\n", R"("time": ["y", "m"], "targets": "v", "categories": "code")"),
      "1,1 > 4,5");
  const std::string latin = "x,\xB0\x43\n1,2\n";
  EXPECT_EQ(csv(latin, R"("targets": "°c", "encoding": "windows-1252")"), "1 > 2");
  refuse(latin, R"("targets": "°C")", "a:1: this is not UTF-8 text; set \"encoding\"");
  EXPECT_EQ(warnings, "");
}

TEST_F(Tables, WhatIsAmbiguousOrBrokenIsNamed) {
  const std::string dates = "t,v\n01/02/2024,1\n02/01/2024,2\n03/03/2024,3\n";
  refuse(dates, forecast, R"(a:2: the date "01/02/2024" is ambiguous; set "time_format")");
  EXPECT_EQ(csv(dates, forecast + R"(, "time_format": "day_first")"), "2,1 > 3");
  EXPECT_EQ(csv(dates, forecast + R"(, "time_format": "month_first")"), "1,2 > 3");
  const std::string marks = "t;v\n1;1,234\n2;5\n3;6\n";
  refuse(marks, forecast, "a:2: the mark in \"1,234\"");
  EXPECT_EQ(csv(marks, forecast + R"(, "decimal": ",")"), "1.234,5 > 6");
  EXPECT_EQ(csv(marks, forecast + R"(, "decimal": ".")"), "1234,5 > 6");
  refuse("t,v\n1,1\n2,high\n", forecast, R"(a:3: "v" holds "high")");
  refuse("t,v\n1,1\n2,3,4\n", forecast, "a:3: expected 2 cells");
  refuse("t,v\n1,1\n2,\"3\n4,5\n", forecast, "a:3: a quote is opened");
  refuse("t,w\n1,1\n", forecast, "a:1: there is no column \"v\"");
  refuse("t,v\n1,1\n1,2\n", forecast, "a:3: the time 1 is also on line 2");
  refuse("t,v\n1,1\n2,2\n", forecast, "no unbroken stretch gives a window of 2 rows");
  refuse("t,v\n1,1\n", R"("inputs": "v", "targets": "v")", "cannot be an input");
}

TEST_F(Tables, SplitsShareNoTargetAndScalersSeeOnlyTraining) {
  for (const char* split : {R"({"valid": 0.3, "test": 0.2})", R"({"valid": 5, "test": "8"})"}) {
    EXPECT_EQ(csv(counting(10), message(R"("time": "t", "targets": "v", "steps": 2, "horizon": 2, "split": )", split)),
              "10,11 > 12 13|11,12 > 13 14");
    EXPECT_EQ(shown(data.valid), "13,14 > 15 16|14,15 > 16 17");
    EXPECT_EQ(shown(data.test), "16,17 > 18 19");
    EXPECT_EQ(data.signature.targets[0].offset, (std::vector{12.0, 12.0}));
    EXPECT_NEAR(data.signature.inputs[0].scale.at(0), std::sqrt(2), 1e-12);
  }
  EXPECT_EQ(csv(counting(7), R"("inputs": "t", "targets": "v", "steps": 3, "split": {"valid": 4, "end": 6})"),
            "0,1,2 > 10,11,12|3 > 13");
  EXPECT_EQ(shown(data.valid), "4,5 > 14,15");
  EXPECT_EQ(csv(counting(4), R"("inputs": "t", "targets": "v", "steps": 3, "target_rows": "last")"),
            "0,1,2 > 12|1,2,3 > 13");
  EXPECT_EQ(csv(counting(9), forecast + R"(, "carry_state": true, "batch_size": 2)"),
            "10,11 > 11,12|14,15 > 15,16|12,13 > 13,14|16,17 > 17,18");
}

TEST_F(Tables, NoWindowSpansAGapOrTwoSeries) {
  const std::string text = "id,t,v\n7,3,23\n007,1,1\n007,2,2\n7,2,22\n007,3,3\n007,9,4\n007,10,5\n007,11,6\n7,4,24\n";
  const std::string keys = forecast + R"(, "series": "id")";
  EXPECT_EQ(csv(text, keys), "1,2 > 3|4,5 > 6|22,23 > 24");
  EXPECT_NE(warnings.find("a:7: there is a gap in time from 3 to 9"), std::string::npos) << warnings;
  EXPECT_EQ(csv(text, keys + R"(, "gaps": "ignore", "stride": 3)"), "1,2 > 3|4,5 > 6|22,23 > 24");
  refuse(text, keys + R"(, "gaps": "error")", "a:7: there is a gap");
  EXPECT_EQ(csv(text, keys + R"(, "split": {"valid": "4"})"), "1,2 > 3");
  EXPECT_EQ(shown(data.valid), "22,23 > 24|4,5 > 6");
  EXPECT_EQ(csv(text, keys + R"(, "split": {"valid": 0.5, "by": "series"})"), "22,23 > 24");
}

TEST_F(Tables, MissingInputsFollowThePolicyAndMissingTargetsStayMissing) {
  const std::string text = "t,v\n1,1\n2,2\n3,NA\n4,4\n5,5\n6,8\n";
  refuse(text, forecast, R"(a:4: the input "v" is missing; set "missing")");
  EXPECT_EQ(csv(text, forecast + R"(, "missing": "mean")"), "1,2 > _|2,4 > 4|4,4 > 5|4,5 > 8");
  EXPECT_EQ(csv(text, forecast + R"(, "missing": "drop")"), "4,5 > 8");
  EXPECT_EQ(csv(text, forecast + R"(, "missing": "previous")"), "1,2 > _|2,2 > 4|2,4 > 5|4,5 > 8");
  const Tensor repeated = dynamic_cast<const TableSplit&>(*data.train).baseline(0).value_or(Tensor());
  EXPECT_EQ(repeated.to_vector<float>(), (std::vector<float>{2, 2, 4, 5}));
}

TEST_F(Tables, KnownStaticCategoryAndCalendarColumnsBecomeChannels) {
  const std::string text =
      "t,v,sale,size,sky\n2024-01-01 00:00,1,5,9,sun\n2024-01-01 06:00,2,6,,rain\n2024-01-01 12:00,3,7,,sun\n";
  EXPECT_EQ(csv(text, forecast + R"(, "inputs": ["v", "sky"], "categories": "sky", "known": "sale", "static": "size",
                                   "calendar": "day")"),
            "1 0 1 6 9 0 1,2 1 0 7 9 1 0 > 3");
  EXPECT_EQ(data.signature.inputs[0].columns,
            (Strings{"v", "sky=rain", "sky=sun", "sale+1", "size", "day_sin", "day_cos"}));
  const auto future =
      reader->read(scratch.write("b", text + "2024-01-01 18:00,,8,,\n"), Reader::Purpose::predict, context);
  EXPECT_THROW(reader->read(scratch.write("c", "t,v,sale,size,sky\n1,1,1,1,sun\n"), Reader::Purpose::predict, context),
               InputError);
  EXPECT_EQ(shown(future), "1 0 1 6 9 0 1,2 1 0 7 9 1 0|2 1 0 7 9 1 0,3 0 1 8 9 0 -1");
}

TEST_F(Tables, LabelsComeFromAColumnAFolderOrAName) {
  EXPECT_EQ(csv("id,x,kind\na,1,10\na,2,10\nb,3,9\n", R"("series": "id", "label": "kind")"), "1,2 > 1|3 > 0");
  EXPECT_EQ(csv("x,kind\n1,p\n2,p\n3,p\n4,q\n5,q\n", R"("label": "kind", "steps": 2)"), "1,2 > 0|4,5 > 1");
  for (const char* folder : {"all/run", "all/walk"}) std::filesystem::create_directories(scratch.path(folder));
  for (const auto& [name, value] :
       std::map<std::string, int>{{"run/b_1", 1}, {"run/a_2", 2}, {"walk/a_3", 3}, {"walk/b_4", 4}})
    scratch.write("all/" + name + ".csv", message("x\n", value));
  load("csv", R"("train": "all", "label": "folder", "shuffle": false, "split": {"valid": 0.5})");
  EXPECT_EQ(shown(data.train) + " and " + shown(data.valid), "2 > 0|3 > 1 and 1 > 0|4 > 1");
  EXPECT_EQ(shown(load("csv", R"("train": "all", "label": "{label}_*", "shuffle": false)").train),
            "2 > 0|1 > 1|3 > 0|4 > 1");
}

TEST_F(Tables, ArchiveSeriesMayBeUnequalMissingOrStamped) {
  const std::string head = "# about\n% more\n@problemName P\n@CLASSLABEL True a b\n";
  const std::string uneven = head + "@data\n1,2,3:4,?,6:b\n\n7,NaN:8:a\n";
  refuse(uneven, "", "a:6: an input is missing at step 1", "ts");
  EXPECT_EQ(read("ts", uneven, R"("missing": "previous")"), "1 4,2 4,3 6 > 1|7 8 > 0");
  EXPECT_EQ(read("ts", uneven, R"("missing": "mean")"), "1 4,2 6,3 6 > 1|7 8 > 0");
  EXPECT_EQ(read("ts", uneven, R"("missing": "drop")"), "1 4,3 6 > 1|7 8 > 0");
  EXPECT_EQ(read("ts",
                 "@timeStamps true\n@targetLabel true\n@data\n(2007-01-01 00:01:00,2),(2007-01-01 "
                 "00:00:00,1):(2007-01-01 00:00:00,5):0.5",
                 R"("missing": "previous")"),
            "1 5,2 5 > 0.5");
  refuse(head + "@data\n1,2:c\n", "", "a:6: the line ends in \"c\"", "ts");
  refuse(head + "@data\n1:a\n1:2:b\n", "", "a:7: expected 1 channels", "ts");
  for (const char* text : {"1\t0.5\t2\n-1\t3\tNaN\n", "  1.0e+00  5e-1  2\n -1.0e+00  3\n", "1,0.5,2\r\n-1,3,\r\n",
                           "\"1\";\"0,5\";2\n-1;3\n"})
    EXPECT_EQ(read("ts", text), "0.5,2 > 1|3 > 0") << text;
  EXPECT_EQ(read("ts", "1\t1\n1\t3\n2\t5\n2\t7\n", R"("split": {"valid": 0.5})"), "1 > 0|5 > 1");
  EXPECT_EQ(data.signature.inputs[0].offset, std::vector{3.0});
}

TEST_F(Tables, ArraysAreFoundByTheirNames) {
  const Tensor x = Tensor::of<float>({2, 3, 1}, {1, 2, 3, 4, 5, NAN});
  const auto npz = [&](const std::map<std::string, Tensor>& arrays, const std::string& keys = {}) {
    write_npz(scratch.path("a.npz"), arrays);
    return shown(load("numpy", R"("train": "a.npz", "shuffle": false)" + keys).train);
  };
  const Tensor classes = Tensor::of<std::int64_t>({2}, {7, 3});
  EXPECT_EQ(npz({{"X", x}, {"y", classes}}), "1,2,3 > 1|4,5 > 0");
  EXPECT_EQ(npz({{"x", x},
                 {"y", Tensor::of<float>({2, 3, 1}, {6, 7, 8, 9, 10, 11})},
                 {"lengths", Tensor::of<std::int32_t>({2}, {1, 2})}}),
            "1 > 6|4,5 > 9,10");
  EXPECT_EQ(npz({{"a", Tensor::of<double>({1, 2, 2}, {1, 2, 3, 4})}, {"b", Tensor::of<float>({1, 2}, {5, 6})}},
                R"(, "input": "a", "target": "b", "channels_first": true)"),
            "1 3,2 4 > 5 6");
  expect_refusal("numpy", R"("train": "a.npz")", "no array is named \"x\"");
  context.takes_labels = [](const std::string&) { return true; };
  EXPECT_EQ(npz({{"x", x}, {"y", Tensor::of<float>({2, 2}, {0, 1, 1, 0})}}), "1,2,3 > 1|4,5 > 0");
  EXPECT_EQ(npz({{"x", x}, {"y", Tensor::of<std::int32_t>({2, 3}, {2, 0, 2, 0, 0, -100})}}), "1,2,3 > 1,0,1|4,5 > 0,0");
  npz({{"x_train", x},
       {"y_train", classes},
       {"x_test", Tensor::of<float>({1, 1}, {9})},
       {"y_test", Tensor::of<float>({1}, {7})}},
      R"(, "test": "a.npz")");
  EXPECT_EQ(shown(data.test), "9 > 1");

  scratch.write("X_train.npy", npy_bytes(x));
  expect_refusal("numpy", R"("train": "X_train.npy")", "no file beside it");
  scratch.write("y_train.npy", npy_bytes(classes));
  EXPECT_EQ(shown(load("numpy", R"("train": "X_train.npy", "shuffle": false)").train), "1,2,3 > 1|4,5 > 0");
}

TEST_F(Tables, ImagesComeByRowByPixelOrWhole) {
  const std::string images{0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 2, 1, 2, 3, 4, 5, 6, 7, '\xFF'};
  scratch.write("a-images-idx3-ubyte", images);
  scratch.write("a-labels-idx1-ubyte", std::string{0, 0, 8, 1, 0, 0, 0, 2, 10, 9});
  const std::string keys = R"("train": "a-images*", "shuffle": false, "scale": "min_max", "unit": )";
  EXPECT_EQ(shown(load("idx", keys + R"("row")").train), "1 2,3 4 > 1|5 6,7 255 > 0");
  EXPECT_EQ(data.signature.inputs[0].scale, (std::vector{254.0, 254.0}));
  EXPECT_EQ(shown(load("idx", keys + R"("pixel")").train), "1,2,3,4 > 1|5,6,7,255 > 0");
  EXPECT_EQ(load("idx", keys + R"("image")").train->batch(0, 0).at("input").shape(), (Sizes{2, 1, 2, 2}));
  scratch.write("a-images-idx3-ubyte", images.substr(0, 22));
  expect_refusal("idx", keys + R"("row")", "is it cut short?");
}

}  // namespace
}  // namespace gyre::testing
