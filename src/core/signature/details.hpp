#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gyre/core/signature.hpp"

// `Signature::details` as structs, one for each kind. docs/formats.md lists their keys, and float64_fields.hpp has one
// more kind. No code outside this folder names a key.
//
// `read` leaves a member empty if its key is absent, and throws `InputError` with the key's path if it is damaged.
// `write` sets the keys of the members that are not empty, and leaves all others. New keys go last, so the order of the
// calls is the order in the file.
//
// A plugin's reader may keep anything in the details, even under one of these keys. So the kinds are small, and each is
// read only where it is needed.
namespace gyre {

/// The length of the training examples, if all had the same.
struct LengthDetails {
  /// Of whole sequences.
  std::optional<std::int64_t> steps{};
  /// Of windows that were cut from a table.
  std::optional<std::int64_t> window{};

  static LengthDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// What stands for a missing input in arrays.
struct ImputationDetails {
  /// For each element of a step.
  std::optional<std::vector<double>> means{};

  static ImputationDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// How labels are written in JSON Lines.
struct LabelDetails {
  /// The targets whose labels are numbers or booleans.
  std::vector<std::string> unquoted{};

  static LabelDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// How a table's files write dates and numbers. It decides for other files that leave these open.
class TableNotation {
 public:
  TableNotation() = default;
  explicit TableNotation(Json json);

  /// Whether 01/02/2020 is in January. Empty if no file showed it.
  std::optional<bool> month_first() const;
  void set_month_first(bool month_first);
  /// "." or ",". Empty if no file showed it.
  std::string decimal_mark() const;
  void set_decimal_mark(const std::string& mark);

  const Json& to_json() const { return json_; }

 private:
  /// A model file lists the two in the order that they were found.
  Json json_;
};

/// What was learned of a column from the training rows.
struct ColumnFit {
  std::string name;
  /// Sorted; empty for numbers.
  std::vector<std::string> values;
  double mean = 0;
  double offset = 0;
  double scale = 1;
};

/// All that a model keeps of its training table.
struct TableDetails {
  std::vector<std::string> inputs{};
  std::vector<ColumnFit> columns{};
  bool time_is_date = false;
  /// The usual time between two rows, in seconds for dates.
  double time_step = 1;
  bool only_weekdays = false;
  TableNotation notation{};

  const ColumnFit& column(const std::string& name) const;

  /// Also throws if there is no table.
  static TableDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// What a model of a table predicts.
struct ForecastDetails {
  /// How many rows ahead.
  std::optional<std::int64_t> horizon{};
  /// The names of the columns.
  std::vector<std::string> targets{};

  static ForecastDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// All that another program needs to compute a model's log-mel frames. Sizes are in samples.
struct LogMelDetails {
  struct Band {
    std::int64_t first_bin = 0;
    /// For the power spectrum, from `first_bin` on.
    std::vector<double> weights;
  };

  std::int64_t window = 0;
  std::int64_t hop = 0;
  std::int64_t transform_size = 0;
  /// Added to a band's power before the logarithm.
  double silence = 0;
  std::vector<Band> bands{};
};

struct SoundDetails {
  /// In hertz.
  std::optional<std::int64_t> sample_rate{};
  /// Only if the model takes frames, and not samples.
  std::optional<LogMelDetails> log_mel{};

  static SoundDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// Of a model that turns one recording into another.
struct AudioPairDetails {
  /// Of the input's sound. 0 if the key holds something other than a count.
  std::optional<std::int64_t> channels{};
  /// The distinct delays of the training pairs, in samples.
  std::optional<std::vector<std::int64_t>> delays{};

  static AudioPairDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// Whether the details give a sample rate or channels.
bool is_sound_model(const Signature& signature);

/// The inputs that follow the channels of a sound, such as an amplifier's knobs.
struct ControlDetails {
  struct Range {
    double lowest = 0;
    double highest = 0;
  };

  /// Written even if there are none.
  std::vector<std::string> names{};
  /// For each, its values in training. An imported model has none.
  std::optional<std::vector<Range>> ranges{};

  static bool has_ranges(const Signature& signature);
  static ControlDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// How the texts of one `side`, "source" or "target", are cut into tokens.
struct TextDetails {
  /// "char" or "word". Empty if that side is not text.
  std::optional<std::string> unit{};
  /// Characters that are left out.
  std::optional<std::string> removed{};

  static TextDetails read(const Signature& signature, const std::string& side);
  void write(Signature& signature, const std::string& side) const;
};

/// Of a model that turns one sequence of tokens into another.
struct SequencePairDetails {
  /// The most tokens in a training target.
  std::optional<std::int64_t> longest_target{};

  static SequencePairDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// With these, an application composes text as the reader does, and needs none of Unicode's tables.
struct CompositionDetails {
  /// A letter and its marks, and the character of the vocabularies that they make, such as "é". Written even if there
  /// are none.
  std::vector<std::pair<std::string, std::string>> characters{};

  static CompositionDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// Digests of the splits as training saw them, so that `eval` can tell whether its data has changed.
struct SplitChecksumDetails {
  std::optional<std::string> valid{};
  std::optional<std::string> test{};

  static SplitChecksumDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// For a model that is loaded or saved: throws if a size or a range that readers, decoders and exporters rely on is
/// impossible.
void check_details(const Signature& signature);

}  // namespace gyre
