#include "data/readers.hpp"

#include <algorithm>

#include "core/options/plugin_types.hpp"

namespace gyre {

std::vector<ReaderType> builtin_readers() {
  return {{"text", "Running text, for a model that predicts the next character or word.", make_text_reader},
          {"lines", "A text and its label on each line.", make_lines_reader},
          {"tagged", "Sentences with a tag for each word, as CoNLL-U or in columns.", make_tagged_reader},
          {"sequence_pairs", "Source texts and the texts that a `decoder` is to write for them.",
           make_sequence_pairs_reader},
          {"audio", "Sound files with a label each, as log-mel frames.", make_audio_reader},
          {"audio_pair", "Recordings of what went into an amplifier or effect, and of what came out.",
           make_audio_pair_reader},
          {"jsonl", "JSON Lines: an object on each line, with a sequence and its target.", make_jsonl_reader},
          {"csv", "Tables, with any delimiter: to forecast, to predict at each row, or to classify series.",
           make_csv_reader},
          {"ts", "Series with a class or a number each: the UEA archive's .ts files, or the UCR archive's .tsv.",
           make_ts_reader},
          {"numpy", "Arrays of sequences and of their targets, in .npz or .npy files.", make_numpy_reader},
          {"idx", "Labelled images in the format of MNIST.", make_idx_reader},
          {"adding", "The adding problem, made from the seed: give the sum of the two marked numbers of a sequence.",
           make_adding_reader},
          {"recall", "Associative recall, made from the seed: give the value that each key was paired with.",
           make_recall_reader}};
}

std::vector<std::string> builtin_input_names(const Options& data) {
  if (std::ranges::count(builtin_readers(), qualified_type(data), &ReaderType::name) == 0) return {};
  if (data.type() == "jsonl") return data.filled().at("inputs").as<std::vector<std::string>>();
  if (data.filled().find("characters") != nullptr) return {"input", "characters"};
  std::vector<std::string> names{"input"};
  if (data.type() == "csv")
    std::ranges::copy(data.filled().at("embed").as<decltype(names)>(), std::back_inserter(names));
  return names;
}

}  // namespace gyre
