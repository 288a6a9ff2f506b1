// Files as other tools write them.
#include <sndfile.h>

#include <random>

#include "data/audio/sound.hpp"
#include "data/classes.hpp"
#include "data/files/text_decoder.hpp"
#include "data/files/text_rows.hpp"
#include "data/guess/draft.hpp"
#include "data/reading.hpp"

namespace gyre::testing {
namespace {

class OtherTools : public Reading {
 protected:
  bool warned(const std::string& words) const { return warnings.find(words) != std::string::npos; }

  /// Three seconds of noise.
  std::string sound_bytes(int format) const {
    SF_INFO info{};
    info.samplerate = 16000;
    info.channels = 1;
    info.format = format;
    std::mt19937 random(1);
    std::vector<float> samples(48001);
    for (float& sample : samples) sample = static_cast<float>(random() % 2001) / 4000 - 0.25F;
    SNDFILE* file = sf_open(scratch.path("made").c_str(), SFM_WRITE, &info);
    sf_write_float(file, samples.data(), std::ssize(samples));
    sf_close(file);
    return scratch.read("made");
  }

  Batch read(const std::string& contents, Reader::Purpose purpose = Reader::Purpose::predict) const {
    return reader->read(scratch.write("other", contents), purpose, context)->batch(0, 0);
  }
};

TEST_F(OtherTools, SoundThatIsCutShortIsNamed) {
  const std::array<std::array<int, 2>, 11> formats{{{SF_FORMAT_WAV, SF_FORMAT_PCM_16},
                                                    {SF_FORMAT_WAV, SF_FORMAT_PCM_U8},
                                                    {SF_FORMAT_WAV, SF_FORMAT_IMA_ADPCM},
                                                    {SF_FORMAT_WAVEX, SF_FORMAT_PCM_24},
                                                    {SF_FORMAT_RF64, SF_FORMAT_FLOAT},
                                                    {SF_FORMAT_W64, SF_FORMAT_PCM_16},
                                                    {SF_FORMAT_AIFF, SF_FORMAT_PCM_16},
                                                    {SF_FORMAT_AU, SF_FORMAT_PCM_16},
                                                    {SF_FORMAT_NIST, SF_FORMAT_PCM_16},
                                                    {SF_FORMAT_OGG, SF_FORMAT_VORBIS},
                                                    {SF_FORMAT_OGG, SF_FORMAT_OPUS}}};
  for (const auto [container, coding] : formats) {
    SCOPED_TRACE(::testing::Message() << std::hex << (container | coding));
    const std::string bytes = sound_bytes(container | coding);
    warnings.clear();
    read_sound(scratch.write("whole", bytes), context.warn);
    read_sound(scratch.write("tagged", bytes + "TAG" + std::string(125, ' ')), context.warn);
    EXPECT_EQ(warnings, "");
    read_sound(scratch.write("cut", bytes.substr(0, bytes.size() * 2 / 3)), context.warn);
    EXPECT_TRUE(warned("cut: the file is cut short"));
  }
}

TEST_F(OtherTools, SoundThatWasWrittenToAPipeIsWhole) {
  using namespace std::string_literals;
  for (const std::string& size : {"\xFF\xFF\xFF\xFF"s, "\x00\xF0\xFF\x7F"s}) {
    const std::string bytes =
        sound_bytes(int{SF_FORMAT_WAV} | SF_FORMAT_PCM_16).replace(4, 4, size).replace(40, 4, size);
    EXPECT_EQ(read_sound(scratch.write("piped.wav", bytes), context.warn).frames(), 48001);
  }
  EXPECT_EQ(warnings, "");
}

TEST_F(OtherTools, SoundThatEndsWithinATagIsWhole) {
  const std::string bytes = sound_bytes(int{SF_FORMAT_WAV} | SF_FORMAT_PCM_16);
  for (const char* end : {"LIST", "LISTLIST", "JUNK", "cue LIST"})
    EXPECT_EQ(read_sound(scratch.write("tag.wav", bytes + end), context.warn).frames(), 48001) << end;
  EXPECT_EQ(warnings, "");
}

TEST_F(OtherTools, NoRecordingIsLostForItsExtension) {
  for (const std::string name : {"a/0.WAV", "a/1.wav", "b/0.wav", "b/1.flac", ".old/x/0.wav"}) {
    std::filesystem::create_directories(std::filesystem::path(scratch.path(name)).parent_path());
    write_sound(scratch.path(name), {8000, 1, std::vector<float>(400, 0.1F)});
  }
  const Json globs = draft_data(scratch.folder(), "", Json::object()).to_json().at("train");
  EXPECT_EQ(load("audio", "\"train\": " + globs.dump()).train->examples(), 4);
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(load("audio", R"("train": "*/*.wav")").train->examples(), 2);
  EXPECT_TRUE(warned("a/0.WAV") && warned(R"(write "*/*.[wW][aA][vV]")")) << warnings;
  EXPECT_EQ(load("audio", R"("train": "*/*.[wW][aA][vV]")").train->examples(), 3);

  scratch.write("a/0.TXT", "x");
  scratch.write("a/1.txt", "y");
  EXPECT_EQ(load("audio", R"("train": ["a/0.WAV", "a/1.wav"], "label": "text_file")").signature.targets[0].labels,
            (Strings{"x", "y"}));
}

TEST_F(OtherTools, AStrayCarriageReturnEndsNoLine) {
  const auto text = [&](const char* bytes) {
    return read_encoded_text(scratch.write("t", bytes), "UTF-8", context.warn);
  };
  for (const char* bytes : {"a\nb\nc\n", "a\r\nb\r\nc\r\n", "a\rb\rc\r", "a\r\r\nb\r\r\nc\r\r\n", "a\rb\rc\n"})
    EXPECT_EQ(text(bytes), "a\nb\nc\n");
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(text("a\r\nb\rb\r\nc"), "a\nb b\nc");
  EXPECT_TRUE(warned("t:2: a carriage return")) << warnings;

  scratch.write("t.en", "one\rmore\ntwo\n");
  scratch.write("t.de", "eins\nzwei\n");
  EXPECT_EQ(load("sequence_pairs", R"("train": "t.en", "parallel": [".en", ".de"])").train->examples(), 2);
  load("text", R"("train": "t.en", "batch_size": 1, "unit": "word")");
  EXPECT_EQ(reader->read(scratch.path("t.en"), Reader::Purpose::predict, context)->examples(), 2);
}

TEST_F(OtherTools, QuotesBetweenTabsHoldALineEndButJoinNoRows) {
  const auto rows = [](const char* text) {
    std::vector<Strings> all;
    for (const Row& row : rows_of(text, '\t')) all.push_back(row.fields);
    return all;
  };
  using Rows = std::vector<Strings>;
  EXPECT_EQ(rows("up\t\"a\n\n\"\"b\"\"\"\ndown\tc\n"), (Rows{{"up", "a\n\n\"b\""}, {"down", "c"}}));
  EXPECT_EQ(rows("\"a\nb\"\tup\n"), (Rows{{"a\nb", "up"}}));
  EXPECT_EQ(rows("1\t\"a\nb\"\tup\n2\tc\tdown\n"), (Rows{{"1", "a\nb", "up"}, {"2", "c", "down"}}));
  EXPECT_EQ(rows("up\t\"a\ndown\tb\"\n"), (Rows{{"up", "\"a"}, {"down", "b\""}}));
  EXPECT_EQ(rows("a\t\"b\nc\"\td\n"), (Rows{{"a", "\"b"}, {"c\"", "d"}}));
  EXPECT_EQ(rows("\"a\nb\"\n"), (Rows{{"\"a"}, {"b\""}}));

  scratch.write("t.tsv", "up\t\"a, b\nc, d\ne, f\"\ndown\tg\n");
  EXPECT_EQ(load("lines", R"("train": "t.tsv")").signature.targets[0].labels, (Strings{"down", "up"}));
}

TEST_F(OtherTools, SeriesWithoutTargetsMayEndInAColon) {
  scratch.write("t.ts", "@classLabel true a b\n@data\n1,2:3,4:a\n5,6:7,8:b\n");
  load("ts", R"("train": "t.ts")");
  const Batch batch = read("@classLabel false\n@data\n1,2:3,4:\n5,6:7,8:\n");
  EXPECT_EQ(batch.at("input").to_vector<float>(), (std::vector<float>{1, 3, 5, 7, 2, 4, 6, 8}));
}

TEST_F(OtherTools, TokensAndLabelsMatchInEitherNormalForm) {
  const std::string joined = "caf\u00E9";
  const std::string apart = "cafe\u0301";
  for (const auto& [trained, given] : {std::pair{joined, apart}, std::pair{apart, joined}}) {
    EXPECT_EQ(class_positions(Strings{given}, Strings{"tea", trained}), std::vector{1});
    for (const std::string unit : {"char", "word"}) {
      scratch.write("train", "a " + trained + " b\n");
      scratch.write("valid", "a " + given + " b\n");
      load("text", R"("train": "train", "valid": "valid", "batch_size": 1, "unit": ")" + unit + '"');
      EXPECT_EQ(data.valid->batch(0, 0).at("input").to_vector<int>(),
                data.train->batch(0, 0).at("input").to_vector<int>());
      EXPECT_EQ(read(given).at("input").to_vector<int>(), read(trained).at("input").to_vector<int>());
    }
    const auto example = [](const std::string& word) {
      return R"({"input": [")" + word + R"(", "a"], "target": 0.5})";
    };
    scratch.write("train", example(trained));
    load("jsonl", R"("train": "train")");
    EXPECT_EQ(read(example(given)).at("input").to_vector<int>(), read(example(trained)).at("input").to_vector<int>());
  }
  EXPECT_EQ(warnings, "");
}

}  // namespace
}  // namespace gyre::testing
