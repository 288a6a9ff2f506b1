#include <algorithm>

#include "data/guess/draft.hpp"
#include "data/readers.hpp"
#include "fuzz/targets.hpp"

namespace gyre::fuzz {
namespace {

/// Separates the files of one input.
constexpr std::string_view file_break = "\n====\n";

/// Writes the input's parts under these names, and gives the first path.
std::string write_parts(std::string_view input, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::size_t end = std::min(input.find(file_break), input.size());
    scratch_file(name, input.substr(0, end));
    input.remove_prefix(std::min(end + file_break.size(), input.size()));
  }
  return scratch_path(names[0]);
}

void take_batches(const std::shared_ptr<const Split>& split) {
  for (std::int64_t i = 0; split && i < std::min<std::int64_t>(split->batches(), 4); ++i) split->batch(0, i);
}

/// Trains, evaluates and predicts on the file, as far as the data is concerned.
void use(const std::string& type, const std::string& path, const std::string& keys, std::optional<bool> labels = {}) {
  Json section = Json::parse("{" + keys + "}");
  section["train"] = path;
  const Options options(section, "config");
  const std::vector<ReaderType> types = builtin_readers();
  const std::unique_ptr<Reader> reader = std::ranges::find(types, type, &ReaderType::name)->make(options);
  DataContext context{.takes_labels = [=](const std::string&) { return labels; }};
  const Dataset data = reader->load(context);
  for (const auto& split : {data.train, data.valid, data.test}) take_batches(split);
  context.fitted = &data.signature;
  take_batches(reader->read(path, Reader::Purpose::predict, context));
  take_batches(reader->read(path, Reader::Purpose::evaluate, context));
}

std::optional<bool> pick_labels(std::string_view input) { return pick<std::optional<bool>>(input, {{}, true, false}); }

std::string pick_keys(std::string_view input, const std::vector<std::string>& choices) { return pick(input, choices); }

void numpy(std::string_view input) {
  const std::string path =
      input.starts_with("PK") ? scratch_file("arrays.npz", input) : write_parts(input, {"x.npy", "y.npy"});
  use("numpy", path,
      pick_keys(input, {"", R"("channels_first": true, "missing": "mean")",
                        R"("missing": "drop", "split": {"valid": 0.3})", R"("missing": "previous")"}),
      pick_labels(input));
}

void ts(std::string_view input) {
  use("ts", scratch_file("series.ts", input),
      pick_keys(input, {"", R"("missing": "mean", "scale": "min_max")", R"("missing": "drop", "split": {"valid": 0.3})",
                        R"("missing": "previous")"}),
      pick_labels(input));
}

void idx(std::string_view input) {
  use("idx", write_parts(input, {"images", "labels"}),
      pick_keys(input, {"", R"("unit": "pixel", "split": {"valid": 0.3})", R"("unit": "image", "scale": "min_max")"}));
}

void tagged(std::string_view input) {
  use("tagged", scratch_file("words.conllu", input),
      pick_keys(input, {"", R"("characters": 4, "lowercase": true)", R"("split": {"valid": 0.3}, "min_count": 2)",
                        R"("word_column": 2, "tag_column": 3)", R"("tag_column": "xpos")",
                        R"("encoding": "windows-1252", "vocabulary_size": 3)"}));
}

void csv(std::string_view input) {
  const std::string path = scratch_file("table.csv", input);
  const std::string keys =
      pick_keys(input, {"", R"("time": "t", "targets": ["a"], "steps": 2, "horizon": 1, "missing": "previous")",
                        R"("time": "t", "series": "s", "inputs": ["a"], "label": "c", "missing": "drop")",
                        R"("time": "t", "inputs": ["a", "c"], "categories": ["c"], "targets": ["b"], "steps": 2,
                 "calendar": ["hour", "year"], "duplicates": "last", "split": {"valid": 0.3})",
                        R"("inputs": ["a"], "targets": ["b"], "steps": 2, "carry_state": true, "batch_size": 2)"});
  if (keys.empty()) {
    draft_data(path, "", Json::object());
  } else {
    use("csv", path, keys, pick_labels(input));
  }
}

void jsonl(std::string_view input) {
  use("jsonl", scratch_file("examples.jsonl", input),
      pick_keys(input, {"", R"("scale": "standard")", R"("categories": ["input"])", R"("target_unit": "char")"}),
      pick_labels(input));
}

void pairs(std::string_view input) {
  use("sequence_pairs", scratch_file("pairs.tsv", input),
      pick_keys(input, {"", R"("format": "dictionary", "source": {"unit": "char"}, "target": {"remove": "012"})",
                        R"("split": {"valid": 0.3}, "max_steps": 3)"}));
}

void lines(std::string_view input) {
  use("lines", scratch_file("lines.csv", input), pick_keys(input, {"", R"("unit": "char")", R"("characters": 3)"}));
}

}  // namespace

std::vector<Target> data_targets() {
  return {{"numpy", numpy},       {"ts", ts},       {"idx", idx},    {"tagged", tagged}, {"csv", csv},
          {"jsonl", jsonl, true}, {"pairs", pairs}, {"lines", lines}};
}

}  // namespace gyre::fuzz
