#pragma once

#include <string>

#include "gyre/data/reader.hpp"
#include "gyre/layers/registry.hpp"
#include "gyre/model/decoding.hpp"
#include "gyre/train/callbacks.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

/// What `gyre eval` does, without its printing.
struct EvalJob {
  /// A run folder or a model file.
  std::string model;
  /// Without a file, `split` of the data that the model's config names.
  std::string file;
  std::string split;
  std::string data_dir;
  DecodeOptions decoding;
  Hardware hardware;
  /// Options for reading the data, such as "data.gaps=ignore".
  std::vector<std::string> settings{};
  /// For a forecast: "series" and "ahead" each add a list of scores.
  std::vector<std::string> breakdowns{};
};

struct SavedModel;

/// The job's file or split, read for a model whose config names its data.
std::shared_ptr<const Split> split_to_evaluate(const EvalJob& job, const SavedModel& model, const Registry& registry,
                                               const Callbacks& callbacks);

/// The same for any model. One that names no data is given the type of the job's file.
std::shared_ptr<const Split> split_for_scores(const EvalJob& job, SavedModel& model, const Registry& registry,
                                              const Callbacks& callbacks);

/// One JSON object.
std::string run_eval_job(const EvalJob& job, const Registry& registry, const Callbacks& callbacks);

}  // namespace gyre
