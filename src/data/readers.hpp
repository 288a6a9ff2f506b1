#pragma once

#include <vector>

#include "gyre/data/reader.hpp"

namespace gyre {

struct ReaderType {
  std::string name;
  std::string help;
  std::function<std::unique_ptr<Reader>(const Options&)> make;
};

/// For the registry, which this folder cannot see.
std::vector<ReaderType> builtin_readers();

/// The names of the inputs that a config's data will have. Empty for a plugin's type, which tells only as it loads.
std::vector<std::string> builtin_input_names(const Options& data);

std::unique_ptr<Reader> make_text_reader(const Options& options);
std::unique_ptr<Reader> make_lines_reader(const Options& options);
std::unique_ptr<Reader> make_tagged_reader(const Options& options);
std::unique_ptr<Reader> make_sequence_pairs_reader(const Options& options);
std::unique_ptr<Reader> make_audio_reader(const Options& options);
std::unique_ptr<Reader> make_audio_pair_reader(const Options& options);
std::unique_ptr<Reader> make_jsonl_reader(const Options& options);
std::unique_ptr<Reader> make_csv_reader(const Options& options);
std::unique_ptr<Reader> make_ts_reader(const Options& options);
std::unique_ptr<Reader> make_numpy_reader(const Options& options);
std::unique_ptr<Reader> make_idx_reader(const Options& options);
std::unique_ptr<Reader> make_adding_reader(const Options& options);
std::unique_ptr<Reader> make_recall_reader(const Options& options);

}  // namespace gyre
