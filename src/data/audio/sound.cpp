#include "data/audio/sound.hpp"

#include <sndfile.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <memory>

#include "core/messages/message.hpp"
#include "data/files/text_file.hpp"
#include "io/files.hpp"

namespace gyre {
namespace {

// SF_FORMAT_MPEG, which libsndfile has from version 1.1.
constexpr int mpeg_format = 0x230000;
constexpr int max_sample_rate = 1'000'000;
// Past the first count, a file may hold the second for each of its bytes. Opus at its lowest rate holds 64.
constexpr std::size_t freely_decoded_samples = std::size_t{1} << 25;
constexpr std::size_t max_samples_per_byte = 250;

/// Lets libsndfile work on bytes in memory, so that pipes can be read and files written whole.
class MemoryFile {
 public:
  using Handle = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

  explicit MemoryFile(LargeVector<char> bytes = {}) : bytes_(std::move(bytes)) {}

  Handle open(int mode, SF_INFO& info) {
    SF_VIRTUAL_IO io{length, seek, read, write, tell};
    return {sf_open_virtual(&io, mode, &info, this), sf_close};
  }
  std::string_view bytes() const { return view_of(bytes_); }

  /// The frames that libsndfile would count if the file were so long. It takes the header's count if that fits.
  sf_count_t frames_at_length(sf_count_t pretended) {
    pretended_length_ = pretended;
    position_ = 0;
    SF_INFO info{};
    const bool opens = open(SFM_READ, info) != nullptr;
    pretended_length_ = 0;
    return opens ? info.frames : 0;
  }

 private:
  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }
  static sf_count_t length(void* self) {
    return std::max<sf_count_t>(std::ssize(of(self).bytes_), of(self).pretended_length_);
  }
  static sf_count_t tell(void* self) { return of(self).position_; }
  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : length(self);
    return of(self).position_ = std::max<sf_count_t>(0, origin + offset);
  }
  static sf_count_t read(void* out, sf_count_t count, void* self) {
    count = std::min(count, std::ssize(of(self).bytes_) - tell(self));
    if (count <= 0) {
      // A parser that waits for the end of the file would never get to a pretended one.
      of(self).position_ = std::max(tell(self), of(self).pretended_length_);
      return 0;
    }
    std::copy_n(of(self).bytes_.data() + tell(self), count, static_cast<char*>(out));
    of(self).position_ += count;
    return count;
  }
  static sf_count_t write(const void* in, sf_count_t count, void* self) {
    of(self).bytes_.resize(std::max(length(self), tell(self) + count));
    std::copy_n(static_cast<const char*>(in), count, of(self).bytes_.data() + tell(self));
    of(self).position_ += count;
    return count;
  }

  LargeVector<char> bytes_;
  sf_count_t position_ = 0;
  sf_count_t pretended_length_ = 0;
};

/// Whether the file says that it has more than the `frames` that were read. libsndfile reports no fault for that.
bool is_cut_short(MemoryFile& memory, SNDFILE* file, const SF_INFO& info, sf_count_t frames) {
  const std::string_view bytes = memory.bytes();
  switch (info.format & SF_FORMAT_TYPEMASK) {
    case SF_FORMAT_WAV:
    case SF_FORMAT_WAVEX:
    case SF_FORMAT_RF64:
    case SF_FORMAT_AIFF:
    case SF_FORMAT_AU: {
      // A program that writes to a pipe gives a size past this, or none. Then the count follows the file's length.
      constexpr sf_count_t below_open_sizes = 0x7E000000;
      const sf_count_t length = std::max<sf_count_t>(below_open_sizes, 4 * std::ssize(bytes));
      const sf_count_t declared = memory.frames_at_length(length);
      return declared > info.frames && declared == memory.frames_at_length(length + (1 << 20));
    }
    case SF_FORMAT_W64: {
      constexpr std::size_t size_at = 16;
      std::uint64_t declared = 0;
      bytes.copy(reinterpret_cast<char*>(&declared), sizeof declared, size_at);
      constexpr std::uint64_t open_size = std::uint64_t{1} << 62U;
      return declared > bytes.size() && declared < open_size;
    }
    case SF_FORMAT_NIST: {
      constexpr std::string_view key = "sample_count -i ";
      const std::size_t at = bytes.find(key);
      sf_count_t declared = 0;
      if (at != std::string_view::npos)
        std::from_chars(bytes.data() + at + key.size(), bytes.data() + bytes.size(), declared);
      return declared > frames;
    }
    case SF_FORMAT_OGG: {
      std::string log(1 << 14, '\0');
      sf_command(file, SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size()));
      return log.find("File ended unexpectedly") != std::string::npos;
    }
    case mpeg_format:
      // Without one of these tags, the count is an estimate.
      return info.frames > frames &&
             (bytes.find("Xing") != std::string_view::npos || bytes.find("Info") != std::string_view::npos);
    default:
      return info.frames > frames && info.frames != SF_COUNT_MAX;
  }
}

}  // namespace

LargeVector<float> Sound::mono() const {
  LargeVector<float> result(frames());
  for (std::int64_t i = 0; i < std::ssize(samples); ++i) result[i / channels] += samples[i];
  for (float& sample : result) sample /= static_cast<float>(channels);
  return result;
}

void transfer(Archive& archive, Sound& sound) {
  auto& [sample_rate, channels, samples] = sound;
  archive(sample_rate, channels, samples);
}

Sound read_sound(const std::string& path, const Warn& warn) {
  MemoryFile memory(read_large_file(path));
  SF_INFO info{};
  const MemoryFile::Handle file = memory.open(SFM_READ, info);
  if (!file) fail<InputError>(path, ": cannot be read as sound: ", sf_strerror(nullptr), " Save it as WAV or FLAC.");
  if (info.samplerate > max_sample_rate) {
    fail<InputError>(path, ": its sample rate of ", info.samplerate, " Hz is above the limit of ", max_sample_rate);
  }
  Sound sound{info.samplerate, info.channels, {}};
  // The header's count of frames is not trusted with an allocation.
  std::vector<float> piece(std::size_t{4096} * info.channels);
  while (const sf_count_t count = sf_read_float(file.get(), piece.data(), std::ssize(piece))) {
    sound.samples.append(std::span(piece).first(count));
    if (sf_error(file.get()) != SF_ERR_NO_ERROR) break;
    if (sound.samples.size() > std::max(freely_decoded_samples, max_samples_per_byte * memory.bytes().size())) {
      fail<InputError>(path, ": holds more than ", max_samples_per_byte,
                       " samples for each of its bytes; if that is right, save it as WAV");
    }
  }
  if (sf_error(file.get()) != SF_ERR_NO_ERROR) fail<InputError>(path, ": is damaged: ", sf_strerror(file.get()));
  if (sound.samples.empty()) fail<InputError>(path, ": holds no samples");
  const auto* const bad = std::ranges::find_if(sound.samples, [](float sample) { return !std::isfinite(sample); });
  if (bad != sound.samples.end()) {
    fail<InputError>(path, ": sample ", (bad - sound.samples.begin()) / sound.channels, " is not a finite number");
  }
  if (is_cut_short(memory, file.get(), info, sound.frames())) {
    warn(message(path, ": the file is cut short, so only its first ", sound.frames(),
                 " samples are read; copy or record it again"));
  }
  return sound;
}

std::string transcript_beside(const std::string& path) {
  const std::filesystem::path lower = std::filesystem::path(path).replace_extension(".txt");
  const std::filesystem::path upper = std::filesystem::path(path).replace_extension(".TXT");
  std::error_code unreadable;
  return (!exists(lower, unreadable) && exists(upper, unreadable) ? upper : lower).string();
}

void write_sound(const std::string& path, const Sound& sound) {
  // A WAV header counts bytes in 32 bits; RF64 is the same format without that limit.
  const int container = sound.samples.size() < 1'000'000'000 ? SF_FORMAT_WAV : SF_FORMAT_RF64;
  MemoryFile memory;
  SF_INFO info{};
  info.samplerate = static_cast<int>(sound.sample_rate);
  info.channels = static_cast<int>(sound.channels);
  info.format = container | SF_FORMAT_FLOAT;
  MemoryFile::Handle file = memory.open(SFM_WRITE, info);
  if (!file) fail<InputError>(path, ": cannot be written as sound: ", sf_strerror(nullptr));
  // That chunk holds the time, so equal sounds would give unequal files.
  sf_command(file.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
  if (sf_write_float(file.get(), sound.samples.data(), std::ssize(sound.samples)) != std::ssize(sound.samples)) {
    fail(path, ": cannot be written as sound: ", sf_strerror(file.get()));
  }
  file.reset();
  write_file(path, memory.bytes());
}

void require_sample_rate(const Sound& sound, const std::string& path, std::int64_t rate, const std::string& other) {
  if (sound.sample_rate == rate) return;
  fail<InputError>(path, ": its sample rate is ", sound.sample_rate, " Hz, but that of ", other, " is ", rate,
                   " Hz; nothing is resampled, so convert the file first");
}

}  // namespace gyre
