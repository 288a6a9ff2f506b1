#pragma once

#include "train/jobs/eval_job.hpp"

namespace gyre {

/// What `gyre quantize` does, without its printing.
struct QuantizeJob {
  /// The model, and the data to score it on.
  EvalJob evaluation;
  std::string output;
  /// Names of the layers that stay float32.
  std::vector<std::string> skipped;
  bool skips_scores = false;
};

/// Writes the model, and gives one JSON object with its layers, sizes and scores.
std::string run_quantize_job(const QuantizeJob& job, const Registry& registry, const Callbacks& callbacks);

}  // namespace gyre
