#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gyre/core/signature.hpp"
#include "gyre/model/decoding.hpp"
#include "gyre/model/stream.hpp"
#include "gyre/runtime/device.hpp"

namespace gyre {

struct ModelOptions {
  /// 0 means as many as the process may use.
  int threads = 1;
  /// For `predict` and decoding. Streams and `generate`, which take one step at a time, always use the CPU.
  Device device{};
};

struct GenerateOptions {
  std::string prompt{};
  /// In tokens.
  std::int64_t length = 500;
  /// Lower is tamer, and 0 always takes the likeliest token.
  double temperature = 1;
  std::uint64_t seed = 0;
  /// As in `DecodeOptions`.
  std::int64_t top_k = 0;
  double top_p = 1;
};

struct ScoreOptions {
  /// Whether to fill in `Hypothesis::alignment`.
  bool alignments = false;
};

/// A trained model. Copies share it, and it may be used from many threads at once.
class Model {
 public:
  struct Output {
    /// "output" where there is only one.
    std::string name;
    /// Whether it is `[steps, batch, ...]`, or else `[batch, ...]`.
    bool per_step = true;
    /// The field of the signature that it predicts. For labels it holds probabilities.
    std::string target;
    /// How `decode` makes sequences of it, "ctc" or "decoder". Empty if it does not.
    std::string decoding;
  };

  /// From a model file or a run folder. Throws `InputError` if it is damaged.
  static Model load(const std::filesystem::path& path, const ModelOptions& options = {});
  /// The bytes of a model file are not needed afterwards.
  static Model from_bytes(std::span<const std::byte> bytes, const ModelOptions& options = {});

  const Signature& signature() const;
  const std::vector<Output>& outputs() const;
  /// The config that it was trained from, with every default filled in.
  const Json& config() const;

  /// Takes each input of the signature by name, in raw units, and gives each output by name. Every row starts from the
  /// initial state. The lengths of a ragged input may be left out if all rows are full. An output whose rows differ in
  /// length comes with int32 `[batch]` under its name plus "_lengths".
  std::map<std::string, Tensor> predict(const std::map<std::string, Tensor>& inputs) const;
  /// For a model with one input and one output, on full rows.
  Tensor predict(const Tensor& input) const;
  /// For a model that was imported from ONNX, one call of its graph, with that file's names, types and axes. A state
  /// that is left out is zeros. For any other model, `predict`.
  std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs) const;

  /// For a model that writes sequences: each row's hypotheses, the best first. `inputs` are as for `predict`.
  std::vector<std::vector<Hypothesis>> decode(const std::map<std::string, Tensor>& inputs,
                                              const DecodeOptions& options = {}) const;
  /// The same for a model of "sequence_pairs", from texts that are cut into tokens as in training.
  std::vector<std::vector<Hypothesis>> decode_text(const std::vector<std::string>& sources,
                                                   const DecodeOptions& options = {}) const;
  /// How likely such a model finds each target for its source.
  std::vector<Hypothesis> score_text(const std::vector<std::string>& sources, const std::vector<std::string>& targets,
                                     const ScoreOptions& options = {}) const;

  /// Whether no output depends on later steps, which `stream` needs.
  bool causal() const;
  Stream stream() const;

  /// The text that a language model writes after the prompt.
  std::string generate(const GenerateOptions& options = {}) const;

 private:
  struct State;

  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace gyre
