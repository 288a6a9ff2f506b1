#include <gtest/gtest.h>

#include "data/readers.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

class SequencePairs : public ::testing::Test {
 protected:
  Dataset load(const std::string& settings) {
    const Options options(Json::parse("{" + settings + "}"));
    const std::unique_ptr<Reader> reader = make_sequence_pairs_reader(options);
    options.finish();
    warnings.clear();
    return reader->load(
        {.data_dir = scratch.folder(), .warn = [&](const std::string& text) { warnings += text + '\n'; }});
  }

  /// Such as "a b>x|y z;" for a source with two references.
  static std::string describe(const Dataset& data, const Split& split) {
    const Batch batch = split.batch(0, 0);
    const Tensor& references = batch.at("target_references");
    const Sizes& shape = references.shape();
    std::string text;
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      for (std::int64_t step = 0; step < batch.at("lengths").values<std::int32_t>()[row]; ++step)
        text += data.signature.inputs[0].labels[batch.at("input").values<std::int32_t>()[step * shape[0] + row]] + ' ';
      for (std::int64_t i = 0; i < shape[1] * shape[2]; ++i) {
        const std::int32_t token = references.values<std::int32_t>()[row * shape[1] * shape[2] + i];
        if (token == Field::missing_label) continue;
        text += (i % shape[2] == 0 ? "> " : "") + (token < 0 ? "?" : data.signature.targets[0].labels[token]) + ' ';
      }
      text += "; ";
    }
    return text;
  }

  std::string read(const std::string& name, const std::string& bytes, const std::string& settings = {}) {
    scratch.write(name, bytes);
    const Dataset data = load(R"("train": ")" + name + R"(", "valid": ")" + name + '"' + settings);
    return describe(data, *data.valid);
  }

  void expect_fault(const std::string& name, const std::string& bytes, const std::string& settings,
                    const std::string& words) {
    try {
      ADD_FAILURE() << "no fault, but " << read(name, bytes, settings);
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  }

  Scratch scratch;
  std::string warnings;
};

TEST_F(SequencePairs, EveryLayoutGivesTheSame) {
  const std::string wanted = "a, b > x > y z ; c > z ; ";
  EXPECT_EQ(read("a.tsv", "a, b\tx\nc\tz\na,  b\ty z"), wanted);
  EXPECT_EQ(read("a.txt", "\xEF\xBB\xBFPairs\r\n\r\nTarget\tSource\r\nx\ta, b\r\ny z\ta, b\r\n\t\r\nz\tc\t\r\n"),
            wanted);
  EXPECT_EQ(read("a.csv", "\"a,\tb\",x\nc,z\n\"a, b\",y z\n"), wanted);
  EXPECT_EQ(read("a.csv", "a, b;x\nc;z\na, b;y z\n"), wanted);
  EXPECT_EQ(read("a.tsv", "x\ta, b\t1\ny z\ta, b\t2\nz\tc\t3\n", R"(, "source": {"column": 2})"), wanted);
  EXPECT_EQ(read("a.csv", "id,en,de\n1,x,\"a, b\"\n2,y z,\"a, b\"\n3,z,c\n",
                 R"(, "source": {"column": "DE"}, "target": {"column": "en"})"),
            wanted);
  EXPECT_EQ(read("a.dict", "# note\n;;; note\na, b\tx1 # note\nc  z\na, b(2)\ty0 z\n",
                 R"(, "format": "dictionary", "target": {"remove": "01"})"),
            wanted);
  scratch.write("a.de.en", "x\n\nz\n\n");
  scratch.write("a.de.en2", "y z\n\n\n");
  EXPECT_EQ(read("a.de.de", "a, b\n\nc", R"(, "parallel": [".de", ".en", ".en2", ".en3"])"), wanted);
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(read("a.tsv", "\xE9\tx\n", R"(, "encoding": "latin-1")"), read("a.tsv", "e\u0301\tx\n"));
  EXPECT_EQ(read("a.tsv", "é b\tx x y\n", R"(, "source": {"unit": "char"}, "target": {"vocabulary_size": 1})"),
            "é   b > x x ? ; ");
}

TEST_F(SequencePairs, SharesCountSourcesAndTrainingTakesEveryReference) {
  scratch.write("a.dict", "a x\na(2) x x\nb x\nc x\nd x\nd(2) y\ne y\nf x\ng y\nh x y\n");
  const Dataset data = load(R"("train": "a.dict", "format": "dictionary",
                               "split": {"valid": 0.2, "test": 0.4, "every": 5})");
  EXPECT_EQ(data.signature.inputs[0].labels, std::vector<std::string>({"<unk>", "d", "e"}));
  EXPECT_EQ(data.train->examples(), 3);
  EXPECT_EQ(describe(data, *data.valid), "<unk> > x > x x ; <unk> > x ; ");
  EXPECT_EQ(data.test->examples(), 4);
  const Batch batch = data.test->batch(0, 0);
  EXPECT_EQ(batch.at("target").to_vector<int>(), std::vector({3, 3, 2, 3, 0, 0, 0, 2, -1, -1, -1, 0}));
  EXPECT_EQ(batch.at("target_steps_lengths").to_vector<int>(), std::vector({2, 2, 2, 3}));
}

TEST_F(SequencePairs, BadLinesAreNamed) {
  EXPECT_EQ(read("a.tsv", "a\tx\n\ty\nb\nc c c\tx\nd\tx x x\n", R"(, "max_steps": 2)"), "a > x ; ");
  for (const char* words : {"a.tsv:2: the source is empty", "a.tsv:3: the target is empty",
                            "a.tsv:4: the source has 3 tokens", "a.tsv:5: the target has 3 tokens"}) {
    EXPECT_NE(warnings.find(words), std::string::npos) << warnings;
  }
  expect_fault("a.tsv", "\tx\n", "", "no usable pair");
  expect_fault("a.tsv", "", "", "no usable pair");
  expect_fault("a.tsv", "a x\nb y\n", "", "a.tsv:1: no line has two columns");
  expect_fault("a.csv", "a,x\nb,c,y\n", "", "a.csv:2: has 3 columns");
  scratch.write("a.en", "x\ny\n");
  expect_fault("a.de", "a\n", R"(, "parallel": [".de", ".en"])", "a.en:2: this line has no partner");
  expect_fault("a.de", "a\nb\nc\n", R"(, "parallel": [".de", ".en"])", "a.de:3: this line has no partner");
  expect_fault("a.de", "a\nb\n", R"(, "parallel": [".de", ".fr"])", "a.fr: cannot be read");
  expect_fault("a.tsv", "a\tx\n", R"(, "split": {"test": 0.1, "every": 15})", "no whole number");
}

}  // namespace
}  // namespace gyre::testing
