#pragma once

#include <mutex>
#include <optional>

#include "gyre/model/model.hpp"
#include "model/compile_model.hpp"
#include "model/decoding/compiled_decoder.hpp"
#include "model/named_runner.hpp"

namespace gyre {

struct Model::State {
  State(SavedModel model, const ModelOptions& options);

  SavedModel saved;
  Hardware hardware;
  std::vector<Output> outputs;

  /// Each is compiled at its first use.
  const Predictor& predictor();
  const Function& step();
  const CompiledDecoder& decoder();
  const NamedRunner& named_runner();

 private:
  std::mutex mutex_;
  std::optional<Predictor> predictor_;
  std::optional<Function> step_;
  std::optional<CompiledDecoder> decoder_;
  std::optional<NamedRunner> named_runner_;
};

/// `inputs` with the lengths of ragged ones that were given without them. Throws for a missing or unknown name.
std::map<std::string, Tensor> complete_inputs(const Signature& signature, std::map<std::string, Tensor> inputs);

}  // namespace gyre
