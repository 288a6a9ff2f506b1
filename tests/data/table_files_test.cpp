// The layouts that tables come in, and the account that is given of their rows.
#include <filesystem>

#include "data/tables_fixture.hpp"

namespace gyre::testing {
namespace {

using TableFiles = Tables;

TEST_F(TableFiles, OtherToolsLayoutsGiveTheSameWindows) {
  const std::vector<std::pair<const char*, const char*>> files{
      {"  t    v\n  1  1.5\n  2   -2  \n 3\t30\n", ""},
      {"# made by a logger, on Monday\n# a, b\nt,v\n1,1.5\n# pause\n2,-2\n3,30\n", ""},
      {"\"t\" \"v\"\n\"r1\" 1 1.5\n\"r2\" 2 -2\n\"r3\" 3 30\n", ""},
      {"t,v\n1,$1.50\n2,-$2\n3,$ 30\n", ""},
      {"t;v\n1;1,5 €\n2;(2 €)\n3;30 €\n", ""},
      {"t,v\n1,1.5%\n2,-2%\n3,30 %\n", ""},
      {"t,v\n1,1.5;\n2,-2;\n3,30;\n", ""},
      {"Price,v\nTicker,ACME\nt,\n1,1.5\n2,-2\n3,30\n", R"(, "header_rows": 3)"},
      {"t,v\ns,m/s\n1,1.5\n2,-2\n3,30\n", R"(, "header_rows": 2)"},
      {"t,v\n1,1.5\n2,-2\n3,30\n", R"(, "header_rows": 3)"},
      {"v,t\nx,y\nt,v\n1,1.5\n2,-2\n3,30\n", R"(, "skip_rows": 2)"},
      {"t,v\nbad\n1,1.5\n2,-2\n3,30\n\nThe end\nSource: a, b, c\n\n", R"(, "skip_rows": [2, -1, -2])"}};
  for (const auto& [text, keys] : files) EXPECT_EQ(csv(text, forecast + keys), "1.5,-2 > 30") << text;
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(csv("Price,Close,Close\nTicker,A,B\nDate,,\n1,5,6\n2,7,8\n",
                R"("header_rows": 3, "time": "Date", "inputs": "Close_A", "targets": "Close_B")"),
            "5,7 > 6,8");
  EXPECT_EQ(csv(",v\n2,6\n1,5\n", R"("time": "column_1", "targets": "v", "steps": 1, "horizon": 1)"), "5 > 6");
}

TEST_F(TableFiles, ErrorsNameTheOptionThatHelps) {
  refuse(
      "t,v\n1,1\n2,.\n", forecast,
      R"(a:3: "v" holds ".", which is not a number that float32 holds; if it stands for a missing value, set "missing_marks" to ["."])");
  refuse("t,v\ns,m\n1,1\n", forecast, R"(set "header_rows")");
  refuse("t,v\n1,1\n2,2\nTotal,3\n", forecast + R"(, "skip_rows": [9])", R"(set "skip_rows" to [9, 4])");
  refuse("t,v\n11:34,3\n2024-01-02,2\n2024-01-01,1\n", forecast, R"(a:2: "11:34" is a time of day, but)");
  refuse("t,v\nDec-23,1\n", forecast, R"(set "time_format" to "%b-%y")");
  refuse("t,v\n1,$1\n2,€2\n", forecast, R"(a:3: "€2" and "$1" on line 2 differ in their units)");
  refuse("t,v\n1,0.4\n2,41%\n", forecast, "differ in their units");
  refuse("t  v\n1 1\n", forecast + R"(, "delimiter": " ")", R"(set "delimiter" to "whitespace")");
  refuse("t,v\n1,1\n", forecast + R"(, "time_format": "%b %d")", "has the year");
}

TEST_F(TableFiles, MissingMarksAreChosenAndANameIsNeverOne) {
  const std::string keys = forecast + R"(, "missing": "previous", "missing_marks": [".", -999])";
  EXPECT_EQ(csv("t,v\n1,1\n2,.\n3,-999.0\n4,NA\n5,5\n", keys), "1,1 > _|1,1 > _|1,1 > 5");
  EXPECT_NE(summary().find(R"(3 missing values, in "v")"), std::string::npos) << summary();
  EXPECT_EQ(csv("region,v\nNA,1\nEU,2\n",
                R"("inputs": "region", "categories": "region", "targets": "v", "missing_marks": [])"),
            "0 1,1 0 > 1,2");
  EXPECT_EQ(
      csv("a,b,t,v\nNA,-,1,1\nNA,,1,5\nNA,-,2,2\nNA,,2,6\nNA,-,3,3\nNA,,3,7\n", forecast + R"(, "series": ["a", "b"])"),
      "5,6 > 7|1,2 > 3");
  EXPECT_EQ(next_keys(), "NA||4");
  // Two groups, although both are named like a missing value.
  csv("id,g,x,v\na,NA,1,1\nb,null,2,2\n",
      R"("series": "id", "inputs": "x", "targets": "v", "split": {"valid": 0.5, "by": "g"})");
  EXPECT_EQ(shown(data.valid), "2 > 2");
}

TEST_F(TableFiles, WhatIsLeftOutIsCountedAndPlaced) {
  EXPECT_EQ(csv("t,v\n1,1\n2,2\n2,7\n3,3\n3,8\n", forecast + R"(, "duplicates": "last")"), "1,7 > 8");
  expect_warning("a:4: the time 2 is also on line 3; 2 of 5 rows are left out");
  csv("t,v\n1,1\n2,2\n3,3\n8,4\n9,5\n", forecast);
  expect_warning("a:5: 2 of 5 rows are left out, as an example takes 3 rows");
  csv("t,v\n1,1\n2,2\n3,3\n9,5\n", forecast);
  EXPECT_EQ(next_keys(), "4");
  expect_warning("there is no forecast past the end");
  csv("5,6\nt,v\n1,1\n2,2\n3,3\n", forecast);
  expect_warning("a:1: this row looks like data, but is left out");
  csv("Title\nt,v,w\n1,1,\n2,2,\n3,3,\nt,v,w\n7,4,\n8,5,\n", forecast + R"(, "gaps": "ignore", "split": {"end": 4})");
  EXPECT_EQ(summary(),
            "read 5 rows of a: 1 series, from 1 to 8, in steps of 1; 1 gap after 3; 2 lines without data, the first at "
            R"(line 1; 1 row after the split's end; not used: "w")");
  EXPECT_EQ(warnings, "");
}

TEST_F(TableFiles, AnEmptyRecordBetweenRowsWithoutTimesGetsAWarning) {
  const std::string keys = R"("targets": "v", "steps": 2, "horizon": 1)";
  for (const char* text : {"v\n1\n\"\"\n2\n3\n", "v,w\n1,1\n,\n2,2\n3,3\n", "v\n1\n\n2\n3\n"}) {
    EXPECT_EQ(csv(text, keys), "1,2 > 3");
    expect_warning("a:3: this row is empty (1 in all)");
  }
  csv("v,w\n,\n1,1\n\n2,2\n3,3\n,\n\n", keys);
  csv("t,v\n1,1\n,\n2,2\n3,3\n", forecast);
  EXPECT_EQ(warnings, "");
}

TEST_F(TableFiles, AWideTableHasASeriesInEachRow) {
  const std::string keys = R"("layout": "wide", "steps": 2, "horizon": 1)";
  for (const char* text :
       {"\"V1\",\"V2\",\"V3\",\"V4\",\"V5\"\n\"a\",\"5\",\"2\",\"3\",,\n\"NA\",\"4\",\"5\",\"6\",\"7\"\n",
        "a;5;2;3\nNA;4;5;6;7,0\n", "Title\n,0,1,2,3\na,5,2,3,NA\nNA,4,5,6,7\n"}) {
    EXPECT_EQ(csv(text, keys), "4,5 > 6|5,6 > 7|5,2 > 3") << text;
    EXPECT_EQ(next_keys(), "NA|4");
  }
  EXPECT_EQ(warnings, "");
  const std::string dated = "shop,item,size,2024-04,2024-03,2024-02,2024-01\nx,tea,9,4,3,2,\n";
  EXPECT_EQ(csv(dated, keys + R"(, "series": ["shop", "item"], "time": "month", "static": "size", "targets": "sold")"),
            "2 9,3 9 > 4");
  EXPECT_EQ(next_keys(), "x|tea|2024-05");
  csv("id,2024-03,2024-02,2024-01\na,3,2,1\nb,,,\n", keys);
  EXPECT_NE(warnings.find("a:3: this series has no values"), std::string::npos) << warnings;
  expect_warning("a:1: the header holds times");
  csv("a,5,2,3\nTotal,5,2,3\n", keys);
  expect_warning("a:2: the total is taken for a series");
  refuse("id,d_1,d_2,d_3\na,1,2,3\n", keys + R"(, "time": "t")", R"("d_1" cannot be read as a time)");
  refuse("a,5,2,3\na,4,5,6\n", keys, R"(a:2: the series "a" is also on line 1)");
  refuse("a,5,,3,4\n", keys, R"(a:1: the input "value" is missing)");
  EXPECT_EQ(csv("id,kind,x1,x2\na,up,1,2\nb,down,2,1\n", R"("layout": "wide", "label": "kind")"), "1,2 > 1|2,1 > 0");
}

TEST_F(TableFiles, TheMonashArchivesFilesAreWideTables) {
  const std::string head = "# about\n@relation r\n@attribute series_name string\n@attribute start_timestamp date\n";
  const std::string keys = R"("train": "a.tsf", "shuffle": false, "steps": 2, "horizon": 1, "missing": "previous")";
  const auto last_keys = [&](const char* frequency, const std::string& more) {
    scratch.write("a.tsf", message(head, "@frequency ", frequency, "\n@data\nT1:1979-10-31 00-00-00:1,?,3.5\n"));
    EXPECT_EQ(shown(load("csv", keys + more).train), "1,1 > 3.5");
    const auto split = reader->read(scratch.path("a.tsf"), Reader::Purpose::predict, context);
    return dynamic_cast<const TableSplit&>(*split).key_values(1, 0, 0);
  };
  EXPECT_EQ(last_keys("quarterly", ""), (Strings{"T1", "3"}));
  EXPECT_EQ(last_keys("quarterly", R"(, "time": "t")"), (Strings{"T1", "1980-07-31"}));
  EXPECT_EQ(last_keys("10_minutes", R"(, "time": "t")"), (Strings{"T1", "1979-10-31 00:30:00"}));
  scratch.write("a.tsf", head + "@data\nT1:1,2\n");
  expect_refusal("csv", keys, "a.tsf:6: expected 2 attributes");
}

}  // namespace
}  // namespace gyre::testing
