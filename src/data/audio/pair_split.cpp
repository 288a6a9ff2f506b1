#include "data/audio/pair_split.hpp"

#include <algorithm>
#include <limits>
#include <random>

#include "core/messages/message.hpp"
#include "data/row_source.hpp"

namespace gyre {
namespace {

constexpr float no_target = std::numeric_limits<float>::quiet_NaN();

/// Rows that run side by side through the recordings, which are joined into a ring.
class PairSplit : public Split, public RowSource {
 public:
  PairSplit(SoundRing ring, std::int64_t steps, std::int64_t warm_up, std::optional<std::uint64_t> seed = {},
            std::int64_t rows = 0)
      : ring_(std::move(ring.joined)), steps_(steps), warm_up_(warm_up), seed_(seed) {
    std::int64_t start = 0;
    for (const std::int64_t length : ring.lengths) {
      if (!seed) rows_.push_back({start, length});
      start += length;
    }
    for (std::int64_t row = 0; row < rows; ++row) rows_.push_back({row * (examples() / rows), examples() / rows});
    longest_ = std::ranges::max(rows_, {}, &Row::length).length;
  }

  std::int64_t examples() const override { return ring_.input.frames(); }
  std::int64_t batches() const override { return (longest_ + steps_ - 1) / steps_; }

  Batch batch(std::int64_t epoch, std::int64_t index) const override { return all_rows(epoch, index); }

  std::vector<std::int64_t> row_steps(std::int64_t /*epoch*/, std::int64_t index) const override {
    if (index < 0 || index >= batches()) fail("there is no batch ", index, " among ", batches());
    return std::vector(rows_.size(), std::min(steps_, longest_ - index * steps_));
  }

  Steps steps() const override { return {steps_, static_cast<double>(steps_)}; }
  std::uint32_t checksum() const override { return checksum_of(0, ring_.input.samples, ring_.target.samples); }

  Batch rows(std::int64_t epoch, std::int64_t index, const Rows& wanted) const override {
    const std::span<const Row> own = std::span(rows_).subspan(wanted.begin, wanted.end - wanted.begin);
    std::int64_t turn = 0;
    if (seed_) {
      std::seed_seq words{*seed_, *seed_ >> 32U, static_cast<std::uint64_t>(epoch)};
      turn = static_cast<std::int64_t>(std::mt19937_64(words)() % examples());
    }
    Batch result{{"input", window(ring_.input, own, index * steps_, turn, 0, 0)},
                 {"target", window(ring_.target, own, index * steps_, turn, warm_up_, no_target)}};
    if (with_lengths) {
      result["lengths"] = Tensor::full(int32, {std::ssize(own)}, static_cast<double>(result["input"].shape()[0]));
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
  Tensor window(const Sound& sound, std::span<const Row> own, std::int64_t begin, std::int64_t turn, std::int64_t first,
                float filler) const {
    const std::int64_t end = std::min(begin + steps_, longest_);
    const std::int64_t frames = examples();
    Tensor result = Tensor::zeros(float32, {end - begin, std::ssize(own), sound.channels});
    float* out = result.mutable_values<float>().data();
    for (std::int64_t step = begin; step < end; ++step) {
      for (const Row& row : own) {
        const std::int64_t at = (turn + row.start + step) % frames * sound.channels;
        out = step >= first && step < row.length ? std::ranges::copy(sound.samples.slice(at, sound.channels), out).out
                                                 : std::fill_n(out, sound.channels, filler);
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

void SoundRing::add(const SoundPair& pair, std::int64_t begin, std::int64_t end, std::int64_t warm_up) {
  const auto append = [&](Sound& to, const Sound& from) {
    to.sample_rate = from.sample_rate;
    to.channels = from.channels;
    to.samples.append(from.samples.slice(begin * from.channels, (end - begin) * from.channels));
  };
  append(joined.input, pair.input);
  append(joined.target, pair.target);
  const std::int64_t channels = pair.target.channels;
  std::fill_n(joined.target.samples.end() - (end - begin) * channels, warm_up * channels, no_target);
  lengths.push_back(end - begin);
}

void transfer(Archive& archive, SoundRing& ring) {
  auto& [joined, lengths] = ring;
  archive(joined.input, joined.target, lengths);
}

Sound excerpt(const Sound& sound, std::int64_t begin, std::int64_t end) {
  const float* first = sound.samples.begin();
  return {sound.sample_rate, sound.channels, {first + begin * sound.channels, first + end * sound.channels}};
}

std::shared_ptr<const Split> row_for_each_pair(SoundRing ring, std::int64_t steps, std::int64_t warm_up,
                                               bool with_lengths) {
  const auto split = std::make_shared<PairSplit>(std::move(ring), steps, warm_up);
  split->with_lengths = with_lengths;
  return split;
}

std::shared_ptr<const Split> rows_around_pairs(SoundRing ring, std::int64_t steps, std::int64_t warm_up,
                                               std::int64_t rows, std::uint64_t seed) {
  return std::make_shared<PairSplit>(std::move(ring), steps, warm_up, seed, rows);
}

}  // namespace gyre
