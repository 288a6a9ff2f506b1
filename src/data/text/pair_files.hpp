#pragma once

#include <string>
#include <vector>

#include "data/files/text_rows.hpp"
#include "data/warn.hpp"
#include "gyre/data/reader.hpp"

namespace gyre {

struct TextPair {
  std::string source;
  /// One, or one from each parallel file. None where only sources are read.
  std::vector<std::string> targets;
  /// Such as "train.tsv:12".
  std::string location;
};

/// How the data type "sequence_pairs" finds sources and targets in files.
class PairFiles {
 public:
  /// From the data's options.
  explicit PairFiles(const Options& options);

  bool is_parallel() const { return !parallel_.empty(); }

  /// In the file's order, without lines that are blank. For parallel files, `path` is that of the sources.
  std::vector<TextPair> read(const std::string& path, Reader::Purpose purpose, const Warn& warn) const;

  /// Whether the first of a table's `pairs` is so unlike the others that it may be a header with names of its own.
  bool may_start_with_header(const std::vector<TextPair>& pairs) const;

 private:
  std::string text_in(const std::string& path, const Warn& warn) const;
  std::vector<TextPair> read_table(const std::string& path, bool with_targets, const Warn& warn) const;
  std::vector<TextPair> read_parallel(const std::string& path, bool with_targets, const Warn& warn) const;

  Options options_;
  std::string encoding_;
  bool is_dictionary_;
  std::vector<std::string> parallel_;
  ColumnChoice source_column_;
  ColumnChoice target_column_;
};

/// The pairs of a file, under the options of "sequence_pairs". Throws `InputError` for one that cannot be used.
std::vector<TextPair> pairs_to_score(const Options& data, const std::string& path, const Warn& warn);

}  // namespace gyre
