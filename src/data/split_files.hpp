#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/storage/archive.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

/// What a path or a glob of the option `key` stands for, in order of name. Throws if that is nothing.
std::vector<std::string> required_matches(const Options& options, std::string_view key, const std::string& pattern,
                                          const DataContext& context);

/// Warns of files that `patterns` leave out only because of the letter case of their extension. `taken` is what they
/// stand for.
void warn_of_other_letter_case(const std::vector<std::string>& patterns, const std::vector<std::string>& taken,
                               const DataContext& context);

/// What a reader makes of its files, before that is cut into batches. It is what a cache holds.
template <class Contents>
struct EncodedParts {
  Signature signature;
  /// By `SplitShares::Part`.
  std::array<std::optional<Contents>, 3> parts;

  friend void transfer(Archive& archive, EncodedParts& encoded) { archive(encoded.signature, encoded.parts); }
};

/// A reader's option "split".
class SplitShares {
 public:
  enum Part : std::uint8_t { train, valid, test };
  static constexpr std::array<const char*, 3> names = {"train", "valid", "test"};

  /// Items `begin` up to `end` of the files that a part comes from.
  struct Range {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  /// `own_valid` and `own_test` say whether the config names files for those parts.
  SplitShares(const Options& options, std::string_view help, bool own_valid, bool own_test);

  double share(Part part) const { return fractions_[part]; }
  /// Whose files hold the part: `train` if it is split off them.
  Part origin(Part part) const { return fractions_[part] > 0 ? train : part; }
  /// Where the origin's files have `count` items, which `noun` names. Throws if the part would be empty.
  Range range(Part part, std::size_t count, const std::string& noun) const;

  /// Those that the config has and the context asks for, in order.
  std::vector<Part> parts(const DataContext& context) const;
  /// Their origins, each once.
  std::set<Part> origins(const DataContext& context) const;

  /// Calls `read(origin, signature, fits)` once for each origin, and `encode(contents, part, signature, fits)` for each
  /// part. With `fits`, they are to fill in the signature.
  template <class Read, class Encode>
  auto encode_parts(const DataContext& context, const Read& read, const Encode& encode) const {
    Signature signature = context.fitted != nullptr ? *context.fitted : Signature();
    std::array<std::optional<decltype(read(train, signature, true))>, 3> contents;
    EncodedParts<decltype(encode(*contents[0], train, signature, true))> encoded;
    for (const Part part : parts(context)) {
      const bool fits = part == train && context.fitted == nullptr;
      auto& own = contents[origin(part)];
      if (!own) own.emplace(read(origin(part), signature, fits));
      encoded.parts[part] = encode(*own, part, signature, fits);
    }
    encoded.signature = std::move(signature);
    return encoded;
  }

  /// Calls `split(contents, part)` for each part.
  template <class Contents, class MakeSplit>
  static Dataset dataset_of(EncodedParts<Contents> encoded, const MakeSplit& split) {
    Dataset dataset{std::move(encoded.signature)};
    for (const Part part : {train, valid, test}) {
      if (auto& contents = encoded.parts[part]) slot(dataset, part) = split(std::move(*contents), part);
    }
    return dataset;
  }

  /// For a reader with no cache, whose `encode` gives the split itself.
  template <class Read, class MakeSplit>
  Dataset load_parts(const DataContext& context, const Read& read, const MakeSplit& split) const {
    return dataset_of(encode_parts(context, read, split), [](auto made, Part /*part*/) { return made; });
  }

  static bool is_wanted(Part part, const DataContext& context);
  static std::shared_ptr<const Split>& slot(Dataset& dataset, Part part);

 protected:
  Options options_;

 private:
  std::array<bool, 3> has_own_files_;
  std::array<double, 3> fractions_{};
};

/// A reader's options "train", "valid", "test" and "split".
class SplitFiles : public SplitShares {
 public:
  explicit SplitFiles(const Options& options);

  /// With globs expanded, each in order of name. Throws if one matches nothing.
  std::vector<std::string> paths(Part part, const DataContext& context) const;

  /// Those of all the parts that the context asks for, with no warnings.
  std::vector<std::string> all_paths(const DataContext& context) const;

  /// `load_parts`, with `read(paths)`.
  template <class Read, class MakeSplit>
  Dataset load(const DataContext& context, const Read& read, const MakeSplit& split) const {
    const auto read_origin = [&](Part from, const Signature& /*signature*/, bool /*fits*/) {
      return read(paths(from, context));
    };
    return load_parts(context, read_origin, split);
  }

 private:
  using Patterns = std::array<std::vector<std::string>, 3>;

  SplitFiles(const Options& options, Patterns patterns);

  Patterns patterns_;
};

}  // namespace gyre
