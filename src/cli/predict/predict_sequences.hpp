#pragma once

#include <functional>

#include "cli/command.hpp"
#include "cli/predict/shown_values.hpp"
#include "gyre/data/reader.hpp"
#include "gyre/model/model.hpp"

namespace gyre {

/// The beam size, the length penalty and the limits on the length.
void add_search_arguments(Arguments& arguments, DecodeOptions& options);
void add_top_arguments(Arguments& arguments, std::int64_t& top_k, double& top_p);

/// What `predict` does for a model that writes sequences.
class SequencePrediction {
 public:
  void declare(Arguments& arguments);
  /// Throws `InputError` for arguments that do not suit the model, whatever its kind.
  void check(const Model& model);
  /// A line for each example of `file`, which `read_examples` reads.
  void write(const Model& model, const ShownValues& shown, const std::string& file, const std::string& output,
             const CommandContext& context, const std::function<std::shared_ptr<const Split>()>& read_examples) const;

 private:
  DecodeOptions options_;
  std::int64_t seed_ = 0;
  bool scores_pairs_ = false;
};

}  // namespace gyre
