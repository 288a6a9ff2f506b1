#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "gyre/data/reader.hpp"

namespace gyre {

/// A reader's options "train", "valid", "test" and "split".
class SplitFiles {
 public:
  enum Part : std::uint8_t { train, valid, test };
  static constexpr std::array<const char*, 3> names = {"train", "valid", "test"};

  /// Items `begin` up to `end` of the files that a part comes from.
  struct Range {
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  explicit SplitFiles(const Options& options);

  /// Those that the config has and the context asks for, in order.
  std::vector<Part> parts(const DataContext& context) const;
  /// Whose files hold the part: `train` if it is split off them.
  Part origin(Part part) const { return fractions_[part] > 0 ? train : part; }
  /// With globs expanded, each in order of name. Throws if one matches nothing.
  std::vector<std::string> paths(Part part, const DataContext& context) const;
  /// Where the origin's files have `count` items, which `noun` names. Throws if the part would be empty.
  Range range(Part part, std::size_t count, const std::string& noun) const;

  static bool is_wanted(Part part, const DataContext& context);
  static std::shared_ptr<const Split>& slot(Dataset& dataset, Part part);

 private:
  Options options_;
  std::array<std::vector<std::string>, 3> patterns_;
  std::array<double, 3> fractions_{};
};

}  // namespace gyre
