#pragma once

#include <mutex>
#include <optional>

#include "gyre/model/model.hpp"
#include "model/compile_model.hpp"

namespace gyre {

struct Model::State {
  State(SavedModel model, const ModelOptions& options);

  SavedModel saved;
  int threads;
  std::vector<Output> outputs;

  /// Each is compiled at its first use.
  const Predictor& predictor();
  const Function& step();

 private:
  std::mutex mutex_;
  std::optional<Predictor> predictor_;
  std::optional<Function> step_;
};

}  // namespace gyre
