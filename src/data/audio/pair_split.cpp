#include "data/audio/pair_split.hpp"

#include <algorithm>
#include <limits>
#include <random>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

constexpr float no_target = std::numeric_limits<float>::quiet_NaN();

/// Rows that run side by side through the recordings, which are joined into a ring.
class PairSplit : public Split {
 public:
  PairSplit(const std::vector<SoundPair>& pairs, std::int64_t steps, std::int64_t warm_up,
            std::optional<std::uint64_t> seed = {}, std::int64_t rows = 0)
      : ring_{excerpt(pairs[0].input, 0, 0), excerpt(pairs[0].target, 0, 0)},
        steps_(steps),
        warm_up_(warm_up),
        seed_(seed) {
    for (const SoundPair& pair : pairs) {
      if (!seed) rows_.push_back({ring_.input.frames(), pair.input.frames()});
      ring_.input.samples.insert(ring_.input.samples.end(), pair.input.samples.begin(), pair.input.samples.end());
      std::vector<float>& targets = ring_.target.samples;
      std::fill_n(targets.insert(targets.end(), pair.target.samples.begin(), pair.target.samples.end()),
                  warm_up * pair.target.channels, no_target);
    }
    for (std::int64_t row = 0; row < rows; ++row) rows_.push_back({row * (examples() / rows), examples() / rows});
    longest_ = std::ranges::max(rows_, {}, &Row::length).length;
  }

  std::int64_t examples() const override { return ring_.input.frames(); }
  std::int64_t batches() const override { return (longest_ + steps_ - 1) / steps_; }

  Batch batch(std::int64_t epoch, std::int64_t index) const override {
    if (index < 0 || index >= batches()) fail("there is no batch ", index, " among ", batches());
    std::int64_t turn = 0;
    if (seed_) {
      std::seed_seq words{*seed_, *seed_ >> 32U, static_cast<std::uint64_t>(epoch)};
      turn = static_cast<std::int64_t>(std::mt19937_64(words)() % examples());
    }
    Batch result{{"input", window(ring_.input, index * steps_, turn, 0, 0)},
                 {"target", window(ring_.target, index * steps_, turn, warm_up_, no_target)}};
    if (with_lengths) {
      result["lengths"] = Tensor::full(int32, {std::ssize(rows_)}, static_cast<double>(result["input"].shape()[0]));
    }
    return result;
  }

  /// For an imported model, which takes them.
  bool with_lengths = false;

 private:
  struct Row {
    std::int64_t start;
    std::int64_t length;
  };

  /// `filler` stands before a row's step `first`, and after its end.
  Tensor window(const Sound& sound, std::int64_t begin, std::int64_t turn, std::int64_t first, float filler) const {
    const std::int64_t end = std::min(begin + steps_, longest_);
    const std::int64_t frames = examples();
    Tensor result = Tensor::zeros(float32, {end - begin, std::ssize(rows_), sound.channels});
    float* out = result.mutable_values<float>().data();
    for (std::int64_t step = begin; step < end; ++step) {
      for (const Row& row : rows_) {
        const bool real = step >= first && step < row.length;
        const std::int64_t at = (turn + row.start + step) % frames * sound.channels;
        for (std::int64_t i = 0; i < sound.channels; ++i) *out++ = real ? sound.samples[at + i] : filler;
      }
    }
    return result;
  }

  SoundPair ring_;
  std::int64_t steps_;
  std::int64_t warm_up_;
  std::optional<std::uint64_t> seed_;
  std::vector<Row> rows_;
  std::int64_t longest_ = 0;
};

}  // namespace

Sound excerpt(const Sound& sound, std::int64_t begin, std::int64_t end) {
  const auto first = sound.samples.begin();
  return {sound.sample_rate, sound.channels, {first + begin * sound.channels, first + end * sound.channels}};
}

std::shared_ptr<const Split> row_for_each_pair(const std::vector<SoundPair>& pairs, std::int64_t steps,
                                               std::int64_t warm_up, bool with_lengths) {
  const auto split = std::make_shared<PairSplit>(pairs, steps, warm_up);
  split->with_lengths = with_lengths;
  return split;
}

std::shared_ptr<const Split> rows_around_pairs(const std::vector<SoundPair>& pairs, std::int64_t steps,
                                               std::int64_t warm_up, std::int64_t rows, std::uint64_t seed) {
  return std::make_shared<PairSplit>(pairs, steps, warm_up, seed, rows);
}

}  // namespace gyre
