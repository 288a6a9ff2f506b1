#include "data/readers.hpp"

#include <gtest/gtest.h>
#include <zlib.h>

#include <algorithm>
#include <numeric>

#include "data/batch.hpp"
#include "io/gzip_file.hpp"
#include "support/backends.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

using Ints = std::vector<std::int32_t>;
using Names = std::vector<std::string>;
constexpr float missing = std::numeric_limits<float>::quiet_NaN();

class Data : public ::testing::Test {
 protected:
  Data() {
    context.data_dir = scratch.folder();
    context.warn = [this](const std::string& text) { warnings.push_back(text); };
  }

  static std::unique_ptr<Reader> reader(const std::string& type, const std::string& keys) {
    const Options options(Json::parse("{" + keys + "}"), "c.json", "data");
    const std::vector<ReaderType> types = builtin_readers();
    auto made = std::ranges::find(types, type, &ReaderType::name)->make(options);
    options.finish();
    return made;
  }

  /// With `contents` as the training file.
  Dataset load(const std::string& type, const std::string& contents, const std::string& keys = "") {
    scratch.write("train", contents);
    return reader(type, R"("train": "train")" + (keys.empty() ? "" : ", " + keys))->load(context);
  }

  std::string gzipped(const std::string& text) const {
    gzFile file = gzopen(scratch.path("packed").c_str(), "wb1");
    gzfwrite(text.data(), 1, text.size(), file);
    gzclose(file);
    return scratch.read("packed");
  }

  static Ints ints(const Batch& batch, const std::string& name) { return batch.at(name).to_vector<std::int32_t>(); }

  /// All that a split with one stream predicts.
  static std::string text_of(const Split& split, const Signature& signature) {
    std::string text;
    for (std::int64_t index = 0; index < split.batches(); ++index) {
      for (const std::int32_t id : ints(split.batch(0, index), "target")) text += signature.targets[0].labels[id] + "|";
    }
    return text;
  }

  Scratch scratch;
  DataContext context;
  Names warnings;
};

TEST_F(Data, TextRunsInParallelStreams) {
  const Dataset data = load("text", "abcdefghijklm", R"("steps": 3, "batch_size": 2)");
  EXPECT_TRUE(data.signature.carry_state);
  ASSERT_EQ(data.train->batches(), 2);
  EXPECT_EQ(ints(data.train->batch(0, 0), "input"), (Ints{0, 6, 1, 7, 2, 8}));
  EXPECT_EQ(ints(data.train->batch(0, 0), "target"), (Ints{1, 7, 2, 8, 3, 9}));
  EXPECT_EQ(ints(data.train->batch(0, 1), "target"), (Ints{4, 10, 5, 11}));
  EXPECT_EQ(data.valid, nullptr);
}

TEST_F(Data, TextIsTheSameHoweverItWasSaved) {
  const std::string clean = "zé 😀\n\nzé\n";
  for (const std::string& file : Names{clean, "\xEF\xBB\xBFzé 😀\r\n\r\nzé\r\n", "zé 😀\r\rzé\r", gzipped(clean)}) {
    const Dataset chars = load("text", file, R"("batch_size": 1)");
    EXPECT_EQ(text_of(*chars.train, chars.signature), "é| |😀|\n|\n|z|é|\n|");
  }
  for (const std::string& file : Names{clean, " zé\t 😀 \r\n\r\nzé", "zé\u00A0😀\u3000\n\nzé\n"}) {
    const Dataset words = load("text", file, R"("unit": "word", "batch_size": 1)");
    EXPECT_EQ(words.signature.inputs[0].labels, (Names{"<eos>", "<unk>", "zé", "😀"}));
    EXPECT_EQ(text_of(*words.train, words.signature), "😀|<eos>|<eos>|zé|<eos>|");
  }
}

TEST_F(Data, TheVocabularyComesFromTheTrainingPartAlone) {
  const Dataset chars = load("text", "ababab\nbXaba", R"("batch_size": 1, "split": {"valid": 0.4})");
  EXPECT_EQ(chars.signature.inputs[0].labels, (Names{"\n", "a", "b"}));
  EXPECT_EQ(text_of(*chars.valid, chars.signature), "a|b|a|");
  EXPECT_EQ(warnings,
            Names{scratch.path("train") + ":2: \"X\" is not in the training text; 1 such characters are left out"});

  for (const char* limit : {R"("min_count": 2)", R"("vocabulary_size": 3)"}) {
    const Dataset words = load("text", "b a b c a b\n", R"("unit": "word", "batch_size": 1, )" + std::string(limit));
    EXPECT_EQ(text_of(*words.train, words.signature), "a|b|<unk>|a|b|<unk>|");
  }
}

TEST_F(Data, FilesComeFromListsAndGlobs) {
  context.data_dir = scratch.path("odd[1]");
  std::filesystem::create_directory(context.data_dir);
  scratch.write("odd[1]/2.txt", "cd");
  scratch.write("odd[1]/1.txt", "ab");
  scratch.write("odd[1]/last", "dcba");
  const auto text = reader("text", R"("train": ["*.txt", "last"], "test": "last", "batch_size": 1)");
  const Dataset data = text->load(context);
  EXPECT_EQ(text_of(*data.train, data.signature), "b|c|d|d|c|b|a|");

  std::filesystem::remove(scratch.path("odd[1]/1.txt"));
  std::filesystem::remove(scratch.path("odd[1]/2.txt"));
  expect_error([&] { text->load(context); }, {"c.json: data.train", "*.txt"});
  context.fitted = &data.signature;
  context.only_split = "test";
  EXPECT_EQ(text_of(*text->load(context).test, data.signature), "c|b|a|");
}

TEST_F(Data, JsonLinesArePaddedWithMissingTargets) {
  const Dataset data = load("jsonl",
                            "{\"id\": 1, \"input\": [[1, 2], [3, 4]], \"target\": [[0.5], null]}\r\n \r\n"
                            "{\"target\": [[1.5]], \"input\": [[5, 6]]}\n{\"input\": [], \"target\": null}",
                            R"("shuffle": false)");
  const Batch batch = data.train->batch(0, 0);
  EXPECT_TRUE(close(batch.at("input"), Tensor::of<float>({2, 3, 2}, {1, 2, 5, 6, 0, 0, 3, 4, 0, 0, 0, 0})));
  EXPECT_TRUE(close(batch.at("target"), Tensor::of<float>({2, 3, 1}, {0.5, 1.5, missing, missing, missing, missing})));
  EXPECT_EQ(ints(batch, "lengths"), (Ints{2, 1, 0}));

  const Batch share = take_rows(batch, data.signature, 1, 3);
  EXPECT_TRUE(close(share.at("input"), Tensor::of<float>({2, 2, 2}, {5, 6, 0, 0, 0, 0, 0, 0})));
  EXPECT_EQ(ints(share, "lengths"), (Ints{1, 0}));
  EXPECT_EQ(batch_rows(take_rows(batch, data.signature, 2, 2), data.signature), 0);
}

TEST_F(Data, EachFormOfTargetIsRecognised) {
  struct Case {
    std::string first, second;
    std::optional<bool> takes_labels;
    Tensor expected;
    Names labels;
  };
  const std::vector<Case> cases = {
      {"[1.5, null, 3]", "[4, 5, 6]", {}, Tensor::of<float>({2, 3}, {1.5, missing, 3, 4, 5, 6})},
      {"0.5", "null", {}, Tensor::of<float>({2, 1}, {0.5, missing})},
      {"[0.5, 1]", "[2]", {}, Tensor::of<float>({2, 2, 1}, {0.5, 2, 1, missing})},
      {"\"dog\"", "\"cat\"", {}, Tensor::of<int>({1, 0}), {"cat", "dog"}},
      {"[\"b\", null]", "[\"a\"]", {}, Tensor::of<int>({2, 2}, {1, 0, -1, -1}), {"a", "b"}},
      {"2", "0", {}, Tensor::of<int>({2, 0}), {"0", "1", "2"}},
      {"1", "-1", {}, Tensor::of<int>({1, 0}), {"-1", "1"}},
      {"true", "null", {}, Tensor::of<int>({1, -1}), {"false", "true"}},
      {"[0, 1]", "[1]", {}, Tensor::of<int>({2, 2}, {0, 1, 1, -1}), {"0", "1"}},
      {"2", "0", false, Tensor::of<float>({2, 1}, {2, 0})},
      {"1.0", "0.0", true, Tensor::of<int>({1, 0}), {"0", "1"}},
  };
  for (const Case& test : cases) {
    SCOPED_TRACE(test.first);
    context.takes_labels = [&](const std::string&) { return test.takes_labels; };
    const Dataset data = load(
        "jsonl",
        R"({"input": [1, 2], "target": )" + test.first + "}\n" + R"({"input": [3], "target": )" + test.second + "}",
        R"("shuffle": false)");
    const Tensor target = data.train->batch(0, 0).at("target");
    EXPECT_EQ(target.dtype(), test.expected.dtype());
    EXPECT_TRUE(close(target, test.expected));
    EXPECT_EQ(data.signature.targets[0].labels, test.labels);
  }
}

TEST_F(Data, NamedInputsAndTargets) {
  const std::string keys =
      R"("inputs": ["site", "words", "codes"], "targets": ["kind", "load"], "static": "site", "categories": "codes")";
  const Dataset data =
      load("jsonl", R"({"site": [1, 2], "words": ["b", "a"], "codes": [3, 0], "kind": "x", "load": [[1], [2]]})", keys);
  context.fitted = &data.signature;
  const std::string path = scratch.write("new", R"({"site": [3, 4], "words": ["c", "a"], "codes": [1, 2]})");
  const Batch batch = reader("jsonl", R"("train": "gone")")->read(path, Reader::Purpose::predict, context)->batch(0, 0);
  EXPECT_TRUE(close(batch.at("site"), Tensor::of<float>({1, 2}, {3, 4})));
  EXPECT_EQ(ints(batch, "words"), (Ints{2, 0}));
  EXPECT_EQ(ints(batch, "codes"), (Ints{1, 2}));
  EXPECT_FALSE(batch.contains("kind"));
  EXPECT_TRUE(Signature::from_json(data.signature.to_json()).to_json() == data.signature.to_json());
}

TEST_F(Data, ScalersAreFittedOnTheTrainingPartAlone) {
  const std::string lines =
      "{\"input\": [[1, 7], [5, 7]], \"target\": [[10.0], null]}\n{\"input\": [[1, 7], [5, 7]], \"target\": [[30], "
      "null]}\n"
      "{\"input\": [[900, 0]], \"target\": [[900]]}\n";
  EXPECT_TRUE(load("jsonl", lines, R"("scale": "standard")").signature.targets[0].scale.empty());
  context.takes_labels = [](const std::string&) { return false; };
  const Signature standard = load("jsonl", lines, R"("scale": "standard", "split": {"test": 0.3})").signature;
  EXPECT_TRUE(close(Tensor::of(standard.inputs[0].offset), Tensor::of<double>({3, 7})));
  EXPECT_TRUE(close(Tensor::of(standard.inputs[0].scale), Tensor::of<double>({2, 1})));
  EXPECT_EQ(standard.targets[0].offset, std::vector<double>{20});
  const Signature ranged = load("jsonl", lines, R"("scale": "min_max", "split": {"test": 0.3})").signature;
  EXPECT_EQ(ranged.inputs[0].offset, (std::vector<double>{1, 7}));
  EXPECT_EQ(ranged.inputs[0].scale, (std::vector<double>{4, 1}));
  EXPECT_TRUE(load("jsonl", lines).signature.inputs[0].scale.empty());
}

TEST_F(Data, TheOrderDependsOnTheSeedAndTheEpochAlone) {
  std::string lines;
  for (int i = 0; i < 20; ++i) lines += R"({"target": 0.5, "input": [)" + std::to_string(i) + "]}\n";
  const auto order = [](const Split& split, std::int64_t epoch) {
    Ints all;
    for (std::int64_t index = 0; index < split.batches(); ++index) {
      for (const std::int32_t value : ints(split.batch(epoch, index), "input")) all.push_back(value);
    }
    return all;
  };
  const std::string keys = R"("batch_size": 4, "split": {"valid": 0.2, "test": 0.1})";
  const Dataset data = load("jsonl", lines, keys);
  Ints first = order(*data.train, 0);
  EXPECT_NE(order(*data.train, 1), first);
  EXPECT_EQ(order(*data.train, 1), order(*load("jsonl", lines, keys).train, 1));
  EXPECT_EQ(order(*data.valid, 3), (Ints{14, 15, 16, 17}));
  EXPECT_EQ(order(*data.test, 0), (Ints{18, 19}));
  context.seed = 1;
  EXPECT_NE(order(*load("jsonl", lines, keys).train, 0), first);
  Ints every(14);
  std::iota(every.begin(), every.end(), 0);
  std::ranges::sort(first);
  EXPECT_EQ(first, every);
}

TEST_F(Data, BadDataNamesItsFileAndLine) {
  const std::string good = "{\"input\": [[1, 2]], \"target\": [\"a\"]}\n\n";
  const std::string packed = gzipped(good);
  const std::vector<std::array<std::string, 4>> cases = {
      {"jsonl", good + R"({"input": [[1, 2], [3]], "target": ["a", "a"]})", "",
       "train:3: \"input\": step 2: expected a row of 2 numbers"},
      {"jsonl", good + R"({"input": [[1, null]], "target": ["a"]})", "",
       "train:3: \"input\": step 1: an input cannot be null"},
      {"jsonl", good + R"({"input": [[1, "2"]], "target": ["a"]})", "",
       "train:3: \"input\": step 1: expected a number"},
      {"jsonl", good + R"({"input": [[1, 1e39]], "target": ["a"]})", "", "too large for float32"},
      {"jsonl", good + R"({"input": [[1, NaN]], "target": ["a"]})", "", "train:3: column 16: JSON has no NaN"},
      {"jsonl", good + R"({"input": [[1, 2]], "target": ["a", "a"]})", "",
       "train:3: \"target\": has 2 steps, but the input has 1"},
      {"jsonl", good + R"({"input": [[1, 2]], "label": ["a"]})", "",
       "train:3: the key \"target\" is missing, but there is \"label\""},
      {"jsonl", good + R"({"input": [[1, 2]], "target": ["A"]})", R"("split": {"valid": 0.5})",
       "train:3: \"target\": step 1: \"A\" is not a label"},
      {"jsonl", good, R"("labels": ["b", "c"])", "train:1: \"target\": step 1: \"a\" is not a label"},
      {"jsonl", R"({"input": "some text", "target": 1})", "", "train:1: \"input\": expected a list"},
      {"jsonl", R"({"input": [1], "target": null})", "", "null or empty"},
      {"jsonl", "[\n" + good, "", "train:1: expected a whole object on each line"},
      {"jsonl", "\n", "", "data.train: the files hold no examples"},
      {"jsonl", good, R"("split": {"valid": 0.5})", "none is left for the train split"},
      {"jsonl", good, R"("split": {"valid": 0.5}, "valid": "train")", "data.split.valid"},
      {"jsonl", packed.substr(0, packed.size() - 6), "", "train: the gzip file is damaged or cut short"},
      {"text", "fine\ncaf\xE9\n", "", "train:2: this is not UTF-8"},
      {"text", std::string("a\0b\0", 4), "", "train:1: this is not UTF-8"},
      {"text", "short", "", "data.batch_size: the training text has 5 tokens"},
  };
  for (const auto& test : cases) expect_error([&] { load(test[0], test[1], test[2]); }, {test[3]});
}

TEST_F(Data, AGzipFileIsRefusedWhereverItIsCut) {
  std::string text;
  for (int i = 0; i < 100'000; ++i) text += std::to_string(i) + '\n';
  const std::string packed = gzipped(text);
  for (const std::size_t kept : {std::size_t{5}, packed.size() / 4, packed.size() / 2, packed.size() - 1}) {
    expect_error([&] { load("text", packed.substr(0, kept)); }, {"train: the gzip file is damaged or cut short"});
  }
}

TEST_F(Data, AGzipFileThatGrowsBeyondReasonIsRefused) {
  const std::string megabyte = gzipped(std::string(1 << 20, 'a'));
  std::string bomb;
  for (int i = 0; i < 200; ++i) bomb += megabyte;
  expect_error([&] { load("text", bomb); }, {"train: unpacks to more than 100 times"});

  std::size_t taken = 0;
  const auto take = [&](std::string_view piece) { taken += piece.size(); };
  expect_error([&] { read_pieces(scratch.write("bomb", bomb), take); }, {"100 times"});
  EXPECT_EQ(taken, 0);
  read_pieces(scratch.write("small", megabyte + megabyte), take);
  EXPECT_EQ(taken, 2 << 20);
}

TEST_F(Data, TheAddingProblemSumsOneMarkedNumberFromEachHalf) {
  const Dataset data =
      reader("adding",
             R"("steps": 6, "train_examples": 2000, "valid_examples": 2000, "test_examples": 0, "batch_size": 2000)")
          ->load(context);
  EXPECT_EQ(data.test, nullptr);
  const Batch batch = data.valid->batch(0, 0);
  const std::vector<float> input = batch.at("input").to_vector<float>();
  std::vector<float> targets = batch.at("target").to_vector<float>();
  double error_of_the_mean = 0;
  for (std::size_t row = 0; row < 2000; ++row) {
    std::array<float, 2> marks{};
    float total = 0;
    for (std::size_t step = 0; step < 6; ++step) {
      const float* item = &input[(step * 2000 + row) * 2];
      marks[step / 3] += item[1];
      total += item[0] * item[1];
    }
    ASSERT_EQ(marks, (std::array<float, 2>{1, 1}));
    ASSERT_EQ(targets[row], total);
    error_of_the_mean += (total - 1) * (total - 1) / 2000;
  }
  EXPECT_NEAR(error_of_the_mean, 1.0 / 6, 0.015);
  EXPECT_FALSE(std::ranges::is_permutation(targets, data.train->batch(0, 0).at("target").to_vector<float>()));
}

}  // namespace
}  // namespace gyre::testing
