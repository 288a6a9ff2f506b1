// Data in scratch files and caches gives the batches that it gives in memory.
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <numeric>
#include <random>
#include <set>

#include "core/messages/message.hpp"
#include "data/audio/sound.hpp"
#include "data/batch.hpp"
#include "data/batch_parts.hpp"
#include "data/files/text_file.hpp"
#include "data/reading.hpp"
#include "data/row_source.hpp"
#include "data/table_split.hpp"
#include "data/text/token_ids.hpp"
#include "io/progress_task.hpp"
#include "numpy/numpy.hpp"
#include "support/environment.hpp"

namespace gyre::testing {
namespace {

namespace fs = std::filesystem;

std::string bytes_of_batch(const Batch& batch) {
  std::string all;
  for (const auto& [name, tensor] : batch) {
    all += message(name, tensor.dtype(), tensor.shape());
    for (const std::byte byte : tensor.bytes()) all += static_cast<char>(byte);
  }
  return all;
}

class LargeData : public Reading, public ProgressListener {
 protected:
  void on_progress(const std::string& task, double share) override { progress[task] = share; }
  void on_task_end() override {}
  void on_note(const std::string& /*text*/) override {}

  /// All that a config's data gives, over two epochs.
  std::string contents(const std::string& type, const std::string& keys, const char* memory = "0") {
    const ScopedVariable budget("GYRE_DATA_MEMORY", memory);
    warnings.clear();
    progress.clear();
    load(type, keys);
    std::string all = data.signature.to_json().dump() + warnings;
    for (const std::string& summary : table_summaries(data)) all += summary;
    for (const auto& split : {data.train, data.valid, data.test}) {
      if (!split) continue;
      all += message(dynamic_cast<const RowSource&>(*split).checksum());
      for (std::int64_t i = 0; i < 2 * split->batches(); ++i)
        all += bytes_of_batch(split->batch(i / split->batches(), i % split->batches()));
    }
    return all;
  }

  void expect_same_from_cache(const std::string& type, const std::string& keys) {
    SCOPED_TRACE(keys);
    const std::size_t before = caches().size();
    const std::string in_memory = contents(type, keys, "1G");
    EXPECT_EQ(caches().size(), before);
    EXPECT_TRUE(contents(type, keys) == in_memory) << "as the cache is made";
    EXPECT_EQ(progress["writing the cache"], 1);
    EXPECT_TRUE(contents(type, keys) == in_memory) << "from the cache";
    EXPECT_TRUE(progress.empty()) << "the files were read again";
    // A rank's rows are those of the whole batch.
    const Batch whole = data.train->batch(1, 1);
    const auto own_rows = [](std::int64_t rows) { return std::pair(std::int64_t{1}, rows - 1); };
    EXPECT_TRUE(bytes_of_batch(share_of_batch(*data.train, data.signature, 1, 1, {true, own_rows}).parts.at(0).batch) ==
                bytes_of_batch(take_rows(whole, data.signature, 1, batch_rows(whole, data.signature) - 1)));
  }

  std::vector<fs::path> caches() const {
    std::error_code absent;
    return {fs::directory_iterator(scratch.path("cache"), absent), {}};
  }

  std::string random_text(int count, int letters = 26) {
    std::string text;
    for (int i = 0; i < count; ++i)
      text += i % 61 == 60 ? '\n' : random() % 5 == 0 ? ' ' : static_cast<char>('a' + random() % letters);
    return text;
  }

  Sound random_sound(int count) {
    Sound sound{8000, 1, {}};
    for (int i = 0; i < count; ++i) sound.samples.push_back(static_cast<float>(random() % 100) / 200);
    return sound;
  }

  static void overwrite(const fs::path& file, std::int64_t offset) {
    std::fstream(file, std::ios::in | std::ios::out).seekp(offset) << "\xFF\xFE";
  }

  const std::string text_keys = R"("train": "a.txt", "batch_size": 4, "steps": 100)";
  const ScopedVariable folder{"GYRE_CACHE_DIR", scratch.path("cache")};
  std::mt19937 random{1};
  std::map<std::string, double> progress;
};

TEST_F(LargeData, AVectorKeepsItsValuesWhereverTheyMove) {
  const ScopedVariable budget("GYRE_DATA_MEMORY", "20k");
  LargeVector<std::int64_t> large;
  std::vector<std::int64_t> plain;
  for (int round = 0; round < 300; ++round) {
    const std::vector<std::int64_t> more(random() % 200, round);
    large.append(more);
    plain.insert(plain.end(), more.begin(), more.end());
    const std::size_t size = plain.size() * (90 + random() % 20) / 100;
    large.resize(size, -round);
    plain.resize(size, -round);
    ASSERT_TRUE(std::ranges::equal(LargeVector<std::int64_t>(large), plain));
  }
  EXPECT_FALSE(large.buffer().is_in_memory());
  EXPECT_TRUE(caches().empty()) << "a scratch file has no name";
}

TEST_F(LargeData, TokensWidenAsTheyGrow) {
  std::vector<std::int32_t> ids(70'000);
  std::iota(ids.begin(), ids.end(), 0);
  TokenIds tokens;
  for (std::size_t first = 0; first < ids.size(); first += 100) tokens.append(std::span(ids).subspan(first, 100));
  std::vector<std::int32_t> read(tokens.size());
  tokens.read(0, read);
  EXPECT_EQ(read, ids);
}

TEST_F(LargeData, TextIsTheSameWhereverItsPiecesEnd) {
  // A CR LF and a character lie across the ends of the pieces that are read.
  const std::string line = std::string((1 << 18) - 1, 'a');
  const std::string path = scratch.write("a.txt", line + "\r\n" + line.substr(1) + "é\rend");
  EXPECT_TRUE(read_text(path) == line + '\n' + line.substr(1) + "é\nend");
  std::string endless = "€";
  while (endless.size() < (17U << 20)) endless += endless;
  std::size_t longest = 0;
  std::string joined;
  read_text_pieces(scratch.write("b.txt", endless), [&](std::string_view piece) {
    longest = std::max(longest, piece.size());
    joined += piece;
  });
  EXPECT_TRUE(joined == endless);
  EXPECT_LT(longest, 17U << 20);
  scratch.write("a.txt", line + "\n\n" + line + "\n\xFF");
  expect_refusal("text", text_keys, "a.txt:4: this is not UTF-8");
}

TEST_F(LargeData, EachReaderGivesTheSameFromItsCache) {
  scratch.write("a.txt", random_text(20'000));
  scratch.write("b.txt", random_text(3000) + "é");
  expect_same_from_cache("text", text_keys + R"(, "valid": "b.txt")");
  EXPECT_NE(warnings.find("is not in the training text"), std::string::npos);
  expect_same_from_cache("text", text_keys + R"(, "unit": "word", "split": {"valid": 0.1, "test": 0.1})");

  std::string table = "shop,day,kind,sales\n";
  for (int day = 0; day < 600; ++day) {
    for (const char* shop : {"b", "a", "c"}) {
      if (day == 300) continue;
      table += message(shop, ",", 2000 + day / 12, '-', 1 + day % 12, "-01,", "xyz"[random() % 3], ',',
                       random() % 50 == 0 ? "" : message(random() % 1000), '\n');
    }
  }
  scratch.write("a.csv", table);
  scratch.write("b.csv", table);
  const std::string columns = R"("train": "a.csv", "series": "shop", "time": "day", "targets": "sales",
      "inputs": ["sales", "kind"], "categories": "kind", "steps": 5, "horizon": 2, "calendar": ["year"], )";
  expect_same_from_cache("csv", columns + R"("missing": "previous", "split": {"valid": 0.2})");
  expect_same_from_cache("csv", columns + R"("missing": "drop", "valid": "b.csv")");

  std::vector<float> values(300 * 10 * 2);
  for (float& value : values) value = static_cast<float>(random() % 100);
  std::vector<std::int32_t> small(300);
  for (std::int32_t& value : small) value = static_cast<std::int32_t>(1 + random() % 9);
  scratch.write("x.npy", npy_bytes(Tensor::of({300, 10, 2}, values)));
  for (const char* name : {"y.npy", "lengths.npy"}) scratch.write(name, npy_bytes(Tensor::of(small)));
  write_npz(scratch.path("a.npz"), {{"x", Tensor::of({300, 10, 2}, values)}, {"y", Tensor::of(small)}});
  expect_same_from_cache("numpy", R"("train": "x.npy", "split": {"valid": 0.2})");
  expect_same_from_cache("numpy", R"("train": "a.npz")");

  std::string lines;
  for (int i = 0; i < 300; ++i)
    lines += Json{{"input", std::vector<double>(1 + i % 9, i * 0.1)}, {"target", i % 2 == 0 ? "a" : "b"}}.dump() + '\n';
  scratch.write("a.jsonl", lines);
  expect_same_from_cache("jsonl", R"("train": "a.jsonl", "scale": "standard")");

  for (int i = 0; i < 8; ++i) write_sound(scratch.path(message(i % 2, '_', i, ".wav")), random_sound(2000 + 100 * i));
  expect_same_from_cache("audio", R"("train": "*.wav", "label": "{label}_*", "bands": 10, "batch_size": 4)");
  expect_same_from_cache("audio_pair", R"("train": [{"input": "0_0.wav", "target": "1_1.wav"}], "delay": 3,
      "split": {"valid": 0.2}, "steps": 100, "warm_up": 10, "batch_size": 4)");
}

TEST_F(LargeData, ACacheFollowsItsFilesAndTheOptionsThatShapeIt) {
  const std::string path = scratch.write("a.txt", random_text(20'000));
  const std::string first = contents("text", text_keys);
  contents("text", R"("train": "a.txt", "batch_size": 3, "steps": 7)");
  EXPECT_TRUE(progress.empty());

  // Neither its size nor its time of modification shows this edit.
  const fs::file_time_type time = fs::last_write_time(path);
  scratch.write("a.txt", random_text(20'000));
  fs::last_write_time(path, time);
  const std::string second = contents("text", text_keys);
  EXPECT_TRUE(second != first && second == contents("text", text_keys, "1G"));
  EXPECT_EQ(caches().size(), 1U);
  expect_same_from_cache("text", text_keys + R"(, "vocabulary_size": 9)");

  scratch.write("x.npy", npy_bytes(Tensor::full(float32, {4, 3}, 1)));
  scratch.write("y.npy", npy_bytes(Tensor::of<std::int32_t>({0, 1, 0, 1})));
  const std::string keys = R"("train": "x.npy")";
  contents("numpy", keys);
  scratch.write("lengths.npy", npy_bytes(Tensor::of<std::int32_t>({2, 2, 2, 2})));
  contents("numpy", keys);
  EXPECT_EQ(data.train->batch(0, 0).at("input").shape()[0], 2);
  context.takes_labels = [](const std::string& /*target*/) { return false; };
  contents("numpy", keys);
  EXPECT_FALSE(data.signature.targets[0].is_label());
}

TEST_F(LargeData, ADamagedCacheIsNeverUsed) {
  scratch.write("a.txt", random_text(40'000));
  const std::string right = contents("text", text_keys);
  const fs::path cache = caches().at(0);
  const auto size = static_cast<std::int64_t>(fs::file_size(cache));
  for (const std::int64_t offset : {std::int64_t{0}, size / 2, size - 100, size - 30, size - 22}) {
    overwrite(cache, offset);
    EXPECT_TRUE(contents("text", text_keys) == right) << offset;
    EXPECT_FALSE(progress.empty()) << offset;
  }
  for (const std::int64_t kept : {size - 1, std::int64_t{5}, std::int64_t{0}}) {
    fs::resize_file(cache, kept);
    EXPECT_TRUE(contents("text", text_keys) == right) << kept;
  }

  // A failing disk leaves the time as it was. Only the last of the four streams is read from the damaged block.
  const fs::file_time_type time = fs::last_write_time(cache);
  overwrite(cache, 35'000);
  fs::last_write_time(cache, time);
  const ScopedVariable budget("GYRE_DATA_MEMORY", "0");
  load("text", text_keys);
  const auto first_half = [](std::int64_t rows) { return std::pair(std::int64_t{0}, rows / 2); };
  for (std::int64_t index = 0; index < data.train->batches(); ++index)
    share_of_batch(*data.train, data.signature, 0, index, {true, first_half});
  EXPECT_THROW(data.train->batch(0, 50), Error);
  EXPECT_TRUE(caches().empty());
}

TEST_F(LargeData, ProcessesThatStartTogetherMakeOneCache) {
  scratch.write("a.txt", random_text(200'000));
  const std::string right = contents("text", text_keys, "1G");
  std::vector<pid_t> children;
  for (int i = 0; i < 3; ++i) {
    if (children.emplace_back(::fork()) != 0) continue;
    const bool is_right = contents("text", text_keys) == right;
    ::_exit(!is_right ? 9 : progress.empty() ? 0 : 1);
  }
  int makers = 0;
  for (const pid_t child : children) {
    int status = 0;
    ::waitpid(child, &status, 0);
    makers += WIFEXITED(status) ? WEXITSTATUS(status) : 9;
  }
  EXPECT_EQ(makers, 1);
  EXPECT_EQ(caches().size(), 1U);
}

TEST_F(LargeData, AFolderThatCannotBeWrittenCostsAWarning) {
  scratch.write("a.txt", random_text(20'000));
  contents("text", text_keys, "1G");
  const std::string right = bytes_of_batch(data.train->batch(0, 3));
  const ScopedVariable unusable("GYRE_CACHE_DIR", scratch.path("a.txt/cache"));
  contents("text", text_keys);
  EXPECT_TRUE(bytes_of_batch(data.train->batch(0, 3)) == right);
  EXPECT_NE(warnings.find("set GYRE_CACHE_DIR"), std::string::npos) << warnings;
  const ScopedVariable budget("GYRE_DATA_MEMORY", "lots");
  expect_refusal("text", text_keys, "GYRE_DATA_MEMORY: expected a size");
}

TEST(EpochOrder, OfManyExamplesHasEachOnceAndMixesThem) {
  constexpr std::int64_t count = EpochOrder::most_listed + 12'345;
  EpochOrder order(count, 7);
  std::vector<bool> seen(count);
  std::int64_t ascents = 0;
  std::int64_t stay_in_half = 0;
  for (std::int64_t position = 0, last = 0; position < count; ++position) {
    const std::int64_t example = order.at(0, position);
    seen.at(example) = true;
    ascents += example > std::exchange(last, example) ? 1 : 0;
    stay_in_half += (example < count / 2) == (position < count / 2) ? 1 : 0;
  }
  EXPECT_EQ(std::count(seen.begin(), seen.end(), true), count);
  EXPECT_NEAR(static_cast<double>(ascents) / count, 0.5, 0.002);
  EXPECT_NEAR(static_cast<double>(stay_in_half) / count, 0.5, 0.002);
  const std::int64_t example = order.at(0, 5);
  EXPECT_NE(order.at(1, 5), example);
  EXPECT_EQ(EpochOrder(count, 7).at(0, 5), example);
  EXPECT_NE(EpochOrder(count, 8).at(0, 5), example);
}

TEST(BatchParts, LeaveLittlePadding) {
  using Steps = std::vector<std::int64_t>;
  EXPECT_EQ(part_borders(Steps{10, 10, 100'000, 10}), (Steps{0, 4})) << "a quarter of it is real";
  EXPECT_EQ(part_borders(Steps{1, 1, 1, 1, 1, 1, 1000}), (Steps{0, 7})) << "it is small";
  EXPECT_EQ(part_borders(Steps{10, 10, 100'000, 10, 10, 10}), (Steps{0, 2, 3, 6}));
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    Steps steps(64);
    for (std::int64_t& own : steps) own = static_cast<std::int64_t>(random() % (random() % 16 == 0 ? 1'000'000 : 100));
    const Steps borders = part_borders(steps);
    for (std::size_t i = 0; i + 1 < borders.size(); ++i) {
      const auto part = std::span(steps).subspan(borders[i], borders[i + 1] - borders[i]);
      EXPECT_LE(std::ssize(part) * std::ranges::max(part), 4 * std::reduce(part.begin(), part.end()) + (1 << 17));
    }
  }
}

}  // namespace
}  // namespace gyre::testing
