#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <random>
#include <set>

#include "data/audio/sound.hpp"
#include "data/audio/spectrum.hpp"
#include "data/reading.hpp"

namespace gyre::testing {
namespace {

std::vector<float> noise(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<float> samples(count);
  for (float& sample : samples) sample = static_cast<float>(random() % 2001) / 2000 - 0.5F;
  return samples;
}

/// Clipped, inverted, smoothed and late.
std::vector<float> distorted(const std::vector<float>& input, std::int64_t delay) {
  std::vector<float> output(input.size());
  float smooth = 0;
  for (std::int64_t i = 0; i < std::ssize(input); ++i) {
    smooth += 0.3F * (std::tanh(-8 * input[i]) - smooth);
    if (i + delay >= 0 && i + delay < std::ssize(output)) output[i + delay] = smooth;
  }
  return output;
}

class Signals : public Reading {
 protected:
  /// Each row of a field of labels, with spaces between them.
  Strings rows(const Batch& batch, const std::string& name) const {
    const Field& field = *data.signature.find(name);
    const auto lengths = batch.at("lengths").to_vector<std::int64_t>();
    const auto labels = batch.at(name).to_vector<std::int32_t>();
    Strings result(lengths.size());
    for (std::size_t row = 0; row < result.size(); ++row) {
      for (std::int64_t step = 0; step < (field.per_step() ? lengths[row] : 1); ++step) {
        const std::int32_t label = labels[step * result.size() + row];
        result[row] += (step > 0 ? " " : "") + (label < 0 ? "?" : field.labels[label]);
      }
    }
    return result;
  }

  Batch read(const std::string& contents, Reader::Purpose purpose = Reader::Purpose::evaluate) const {
    return reader->read(scratch.write("other.txt", contents), purpose, context)->batch(0, 0);
  }

  void save(const std::string& name, const std::vector<float>& samples, std::int64_t rate = 8000) const {
    std::filesystem::create_directories(std::filesystem::path(scratch.path(name)).parent_path());
    write_sound(scratch.path(name), {rate, 1, samples});
  }
};

TEST_F(Signals, LinesReadAlikeHoweverTheyAreSaved) {
  for (const char* contents : {
           "up\tIt's \"good\", really!\ndown\tbad\n",
           "\xEF\xBB\xBFup\tIt's \"good\", really!\r\n\r\ndown\tbad",
           "up,It's \"good\", really!\ndown,bad\n",
           "__label__up It's \"good\", really!\n__label__down bad\n",
           "Reviews\n\nid;Text;LABEL\n1;\"It's \"\"good\"\",\nreally!\";up\n;;\n2;bad; down\n",
       }) {
    SCOPED_TRACE(contents);
    scratch.write("train", contents);
    load("lines", R"("train": "train", "valid": "train")");
    EXPECT_EQ(rows(data.valid->batch(0, 0), "input"), (Strings{"It's \" good \" , really !", "bad"}));
    EXPECT_EQ(rows(data.valid->batch(0, 0), "target"), (Strings{"up", "down"}));
    EXPECT_EQ(rows(read(contents, Reader::Purpose::predict), "input"), rows(data.valid->batch(0, 0), "input"));
  }
  EXPECT_EQ(rows(read("bad, really\nnew\n", Reader::Purpose::predict), "input"), (Strings{"bad , really", "<unk>"}));
  EXPECT_THROW(read("sideways\tbad\n"), InputError);
  scratch.write("train", "s\u00ED\tcaf\u00E9\nno\ttea\n");
  load("lines", R"("train": "train")");
  EXPECT_EQ(rows(read("si\u0301\tcafe\u0301\n"), "input"), Strings{"caf\u00E9"});
  scratch.write("train", "up\tcaf\xE9\ndown\ttea\n");
  expect_refusal("lines", R"("train": "train")", R"(train:1: this is not UTF-8 text; set "encoding")");
  EXPECT_EQ(load("lines", R"("train": "train", "encoding": "windows-1252")").signature.inputs[0].labels.at(1),
            "caf\u00E9");
  EXPECT_EQ(load("tagged", R"("train": "train", "encoding": "latin1")").signature.targets[0].labels.at(0), "caf\u00E9");
}

TEST_F(Signals, LinesThatCouldBeMisreadAreRefused) {
  for (const auto& [contents, words] :
       std::vector<std::pair<const char*, const char*>>{{"good\tup\nbad\tdown\nfine\tup\n", "no two are alike"},
                                                        {"1\tup\tgood\n2\tdown\tbad\n", "\"text_column\""},
                                                        {"up\tgood\nbad\n", "train:2: column 2 is empty"},
                                                        {"__label__a __label__b both\n", "exactly one"},
                                                        {"text,label\ngood, really,up\n", "train:2: has 3 fields"},
                                                        {"\n", "no examples"}}) {
    scratch.write("train", contents);
    expect_refusal("lines", R"("train": "train")", words);
  }
}

TEST_F(Signals, VocabulariesComeFromTheTrainingShareOfEachClass) {
  scratch.write("train", "a\tÉté un\na\tété deux\nb\tun\nb\ttrois un\n");
  load("lines", R"("train": "train", "split": {"valid": 0.5}, "lowercase": true, "characters": 4)");
  EXPECT_EQ(data.signature.inputs[0].labels, (Strings{"<unk>", "un", "été"}));
  const Batch batch = data.valid->batch(0, 0);
  EXPECT_EQ(rows(batch, "input"), (Strings{"été <unk>", "<unk> un"}));
  EXPECT_EQ(rows(batch, "target"), (Strings{"a", "b"}));
  std::string spelt;
  for (const int label : read("a\tÉxxxtun un\n").at("characters").to_vector<int>()) {
    spelt += data.signature.inputs[1].labels[label];
  }
  EXPECT_EQ(spelt, "É<unk>unun<pad><pad>");

  std::set<std::string> seen;
  for (int epoch = 0; epoch < 30; ++epoch) {
    for (const std::string& row : rows(data.train->batch(epoch, 0), "input")) seen.insert(row);
  }
  EXPECT_EQ(seen, (std::set<std::string>{"un", "été un", "<unk> un"}));
}

TEST_F(Signals, BucketsHoldEachExampleOnceAndSparePadding) {
  std::string contents;
  for (int i = 0; i < 40; ++i) contents += (i % 2 == 0 ? "a\t" : "b\t") + std::string(1 + i * 7 % 40, 'x') + '\n';
  scratch.write("train", contents);
  load("lines", R"("train": "train", "unit": "char", "batch_size": 4)");
  std::array<std::vector<int>, 2> orders;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (int index = 0; index < data.train->batches(); ++index) {
      const auto lengths = data.train->batch(epoch, index).at("lengths").to_vector<int>();
      EXPECT_EQ(std::ranges::max(lengths) - std::ranges::min(lengths), 3);
      orders[epoch].insert(orders[epoch].end(), lengths.begin(), lengths.end());
    }
    EXPECT_EQ(std::set(orders[epoch].begin(), orders[epoch].end()).size(), 40);
  }
  EXPECT_NE(orders[0], orders[1]);
}

TEST_F(Signals, TagsComeFromConlluOrColumns) {
  const auto word = [](const std::string& id, const std::string& form, const std::string& tag) {
    return id + '\t' + form + "\t_\t" + tag + "\tX\t_\t0\troot\t_\t_\n";
  };
  for (const std::string& contents : Strings{
           "# text = x\n" + word("1-2", "don't", "_") + word("1", "do", "V") + word("2", "n't", "P") +
               word("2.1", "gap", "V") + '\n' + word("1", "#", "_") + word("2", "do", "V"),
           "-DOCSTART- -X- O\n\ndo x V\nn't x P\n\n\n# x _\ndo x V\n",
           "Tag\tWord\r\nV\tdo\r\nP\tn't\r\n\t\r\n# a comment\r\n_\t#\r\nV\tdo",
           "My words\n\n\"word\"\t\"tag\"\tnote\n\"do\"\t\"V\"\nn't\tP\tx\n\t\t\n#\t_\ndo\tV\n",
           "Sentence #;Word;Tag\nfirst;do;V\n;\"n't\";P\nsecond;#;_\nsecond;do;V\n",
       }) {
    SCOPED_TRACE(contents);
    scratch.write("train", contents);
    load("tagged", R"("train": "train", "valid": "train")");
    EXPECT_EQ(rows(data.valid->batch(0, 0), "input"), (Strings{"do n't", "# do"}));
    EXPECT_EQ(rows(data.valid->batch(0, 0), "target"), (Strings{"V P", "? V"}));
    EXPECT_EQ(rows(read(contents, Reader::Purpose::predict), "input"), (Strings{"do n't", "# do"}));
  }
  for (const char* untagged : {"do n't\ndo it\n", "do\nn't\n\ndo\nit\n"}) {
    EXPECT_EQ(rows(read(untagged, Reader::Purpose::predict), "input"), (Strings{"do n't", "do <unk>"}));
  }
  EXPECT_EQ(rows(read("do NEW\ndo V\n"), "target"), Strings{"? V"});
  EXPECT_NE(warnings.find("\"NEW\" is not in the training split"), std::string::npos) << warnings;
  scratch.write("train", "do V\nit\n");
  expect_refusal("tagged", R"("train": "train")", "train:2: has 1 columns");
  expect_refusal("tagged", R"("train": "train", "tag_column": 3)", "no column for \"tag_column\"");
}

TEST(LogMelFrames, AgreeWithTheDefinitionInFloat64) {
  constexpr int window = 100, size = 128, hop = 40, bands = 10;
  constexpr double turn = 2 * std::numbers::pi;
  const std::vector<float> samples = noise(230, 1);
  const LargeVector<float> frames = LogMel({8000, window, hop, bands, 100, 3800}).frames(samples);
  ASSERT_EQ(frames.size(), 5 * bands);
  const auto edge = [](int i) { return 800 * std::pow(4500.0 / 800, i / (bands + 1.0)) - 700; };
  for (int frame = 0; frame < 5; ++frame) {
    for (int band = 0; band < bands; ++band) {
      double power = 1e-8;
      for (int bin = 0; bin <= size / 2; ++bin) {
        std::complex<double> sum;
        for (int i = 0; i < window && frame * hop + i < 230; ++i) {
          sum += samples[frame * hop + i] * std::pow(std::sin(turn * i / window / 2), 2) *
                 std::polar(1.0, -turn * bin * i / size);
        }
        const double hertz = 8000.0 * bin / size;
        const double far_edge = edge(hertz < edge(band + 1) ? band : band + 2);
        power += std::norm(sum) * std::max(0.0, (hertz - far_edge) / (edge(band + 1) - far_edge));
      }
      EXPECT_NEAR(frames[frame * bands + band], std::log(power), 1e-4) << frame << ' ' << band;
    }
  }
}

TEST_F(Signals, SoundsAreLabelledByFolderNameOrList) {
  save("yes/ann_up_1.wav", noise(400, 1));
  save("no/bob_down_1.wav", noise(600, 2));
  scratch.write("bare.csv", "no\\bob_down_1.wav,10\nyes/ann_up_1.wav,9\n");
  scratch.write("named.tsv", "Label\tPath\nb\tno/bob_down_1.wav\na\tyes/ann_up_1.wav\n");
  for (const auto& [keys, labels] : std::vector<std::pair<std::string, Strings>>{
           {R"("train": "*/*.wav", "valid": "*/*.wav")", {"no", "yes"}},
           {R"("train": "*/*.wav", "valid": "*/*.wav", "label": "*_{label}_*")", {"down", "up"}},
           {R"("train": "bare.csv", "valid": "bare.csv")", {"10", "9"}},
           {R"("train": "named.tsv", "valid": "named.tsv")", {"b", "a"}}}) {
    const Batch batch = load("audio", keys).valid->batch(0, 0);
    EXPECT_EQ(rows(batch, "target"), labels);
    EXPECT_EQ(batch.at("lengths").to_vector<int>(), (std::vector{6, 4}));
  }
  EXPECT_NE(warnings.find("is in both the train and the valid split"), std::string::npos);
  const std::vector<double> offset = data.signature.inputs[0].offset;
  save("more/no/quiet.wav", std::vector<float>(400));
  EXPECT_EQ(load("audio", R"("train": "*/*.wav", "valid": "more/*/*")").signature.inputs[0].offset, offset);

  expect_refusal("audio", R"("train": "*/*.wav", "label": "{label}-*")", "does not fit");
  expect_refusal("audio", R"("train": "*/*.wav", "bands": 200)", "too narrow");
  save("yes/fast.wav", noise(400, 3), 16000);
  expect_refusal("audio", R"("train": "*/*.wav")", "fast.wav: its sample rate is 16000 Hz");
  scratch.write("yes/fast.wav", "no sound");
  expect_refusal("audio", R"("train": "*/*.wav")", "fast.wav: cannot be read as sound");
}

TEST_F(Signals, TranscriptsComeFromAListTextFilesOrLabels) {
  write_sound(scratch.path("1.wav"), {8000, 1, noise(900, 1)});
  write_sound(scratch.path("2.wav"), {8000, 1, noise(500, 2)});
  const auto expect_transcripts = [&](const std::string& keys) {
    const Batch batch = load("audio", R"("bands": 8, "target_unit": "char", )" + keys).valid->batch(0, 0);
    EXPECT_EQ(data.signature.targets[0].labels, (Strings{"<blank>", " ", ",", "a", "é"})) << keys;
    EXPECT_EQ(batch.at("target").to_vector<int>(), (std::vector{3, 4, 2, -1, 1, -1, 4, -1})) << keys;
    EXPECT_EQ(batch.at("target_steps_lengths").to_vector<int>(), (std::vector{4, 1})) << keys;
    EXPECT_EQ(batch.at("lengths").to_vector<int>(), (std::vector{10, 5})) << keys;
  };
  for (const char* list : {"1.wav\ta, é\n2.wav\té\n", "1.wav,a,  é\r\n2.wav,é",
                           "Clips\n\nid;Sentence;Path;age\n7;a, é;1.wav;\n8; é ;2.wav;30\n"}) {
    const std::string path = scratch.write("list.csv", list);
    expect_transcripts(R"("train": "list.csv", "valid": "list.csv")");
    EXPECT_EQ(reader->read(path, Reader::Purpose::predict, context)->examples(), 2) << list;
  }
  scratch.write("1.txt", "a,\r\né\r\n");
  scratch.write("2.txt", "é");
  expect_transcripts(R"("train": "*.wav", "valid": "*.wav", "label": "text_file")");
  expect_transcripts(
      R"("train": "*.wav", "valid": "*.wav", "label": "{label}", "transcripts": {"1": "a, é", "2": "é"})");
  expect_refusal("audio", R"("train": "*.wav", "target_unit": "char", "label": "{label}", "transcripts": {"1": "a"})",
                 R"(2.wav: "transcripts" has no text for the label "2")");
  expect_refusal("audio", R"("train": "*.wav", "target_unit": "char")", "so is every other");
}

TEST(Delay, IsFoundThroughDistortionAndNotInUnrelatedSound) {
  const std::vector<float> input = noise(8000, 1);
  for (const std::int64_t delay : {0, 1, 37, -120, 1500}) {
    EXPECT_EQ(find_delay(input, distorted(input, delay), 2000), delay);
  }
  EXPECT_EQ(find_delay(input, noise(8000, 2), 2000), std::nullopt);
  EXPECT_EQ(find_delay(input, std::vector<float>(8000), 2000), std::nullopt);
}

TEST_F(Signals, PairsAreAlignedAndRunOnFromBatchToBatch) {
  const std::vector<float> input = noise(4000, 1);
  const std::vector<float> aligned = distorted(input, 0);
  save("dry.wav", input);
  save("wet.wav", distorted(input, 40));
  const std::string pair = R"({"input": "dry.wav", "target": "wet.wav", "controls": {"gain": 0.25}})";
  load("audio_pair", R"("split": {"valid": 0.5}, "steps": 300, "warm_up": 5, "batch_size": 2, "train": )" + pair);
  EXPECT_NE(warnings.find("wet.wav lags dry.wav by 40 samples"), std::string::npos) << warnings;
  EXPECT_EQ(data.signature.details.at("sample_rate"), Json(8000));

  std::size_t at = 1980;
  for (int index = 0; index < data.valid->batches(); ++index) {
    const Batch batch = data.valid->batch(0, index);
    const std::span<const float> inputs = batch.at("input").values<float>();
    for (std::size_t step = 0; step < inputs.size() / 2; ++step, ++at) {
      const float target = batch.at("target").values<float>()[step];
      ASSERT_TRUE(at < 1985 ? std::isnan(target) : target == aligned[at]) << at;
      ASSERT_TRUE(inputs[2 * step] == input[at] && inputs[2 * step + 1] == 0.25) << at;
    }
  }
  EXPECT_EQ(at, 3960);

  // The first row of training follows the training half around, from wherever the epoch starts it.
  std::vector<float> row;
  for (int index = 0; index < data.train->batches(); ++index) {
    const auto inputs = data.train->batch(3, index).at("input").to_vector<float>();
    for (std::size_t i = 0; i < inputs.size(); i += 4) row.push_back(inputs[i]);
  }
  std::vector<float> ring(input.begin(), input.begin() + 1980);
  ring.insert(ring.end(), input.begin(), input.begin() + 1980);
  EXPECT_EQ(std::ranges::search(ring, row).size(), 990);
}

TEST_F(Signals, PairsShareADelayThatDiffersByASample) {
  const std::vector<float> input = noise(4000, 1);
  save("dry.wav", input);
  for (const int delay : {40, 41, 90}) save(std::to_string(delay) + ".wav", distorted(input, delay));
  load("audio_pair", R"("train": {"input": "dry.wav", "target": "40.wav"}, "batch_size": 2,
       "valid": [{"input": "dry.wav", "target": "41.wav"}, {"input": "dry.wav", "target": "90.wav"}])");
  EXPECT_NE(warnings.find("41.wav lags dry.wav by 40 samples"), std::string::npos) << warnings;
  EXPECT_NE(warnings.find("90.wav lags dry.wav by 90 samples"), std::string::npos) << warnings;
}

TEST_F(Signals, PairsThatDoNotBelongTogetherAreRefused) {
  save("a.wav", noise(4000, 1));
  save("fast.wav", noise(4000, 1), 16000);
  save("nan.wav", {0, std::nanf("")});
  const std::string first = R"("train": [{"input": "a.wav", "target": "a.wav"})";
  for (const auto& [rest, words] : std::vector<std::pair<std::string, const char*>>{
           {R"(, {"input": "a.wav", "target": "fast.wav"}])", "fast.wav: its sample rate is 16000 Hz"},
           {R"(, {"input": "fast.wav", "target": "fast.wav"}])", "fast.wav: its sample rate is 16000 Hz"},
           {R"(, {"input": "a.wav", "target": "nan.wav"}])", "sample 1 is not a finite number"},
           {R"(, {"input": "a.wav", "target": "a.wav", "controls": {"gain": 1}}])", "no control \"gain\""},
           {R"(], "delay": 5000)", "leaves nothing"},
           {R"(], "delay": "yes")", "data.delay"},
           {R"(], "batch_size": 100)", "data.batch_size"}}) {
    expect_refusal("audio_pair", first + rest, words);
  }
}

}  // namespace
}  // namespace gyre::testing
