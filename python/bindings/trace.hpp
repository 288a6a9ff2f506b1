#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/json.hpp"
#include "gyre/core/layer.hpp"

// From a config's layers, or a model file, to a function whose weights and states are arguments like any other.
namespace gyre::python {

/// What one kind of call takes and gives. The package's `request_for` writes it.
struct CallRequest {
  struct Input {
    DType dtype = float32;
    bool has_steps = true;
    Sizes shape;
  };

  struct WeightShape {
    std::string name;
    Sizes shape;
  };

  explicit CallRequest(const Json& json);

  std::vector<Input> inputs;
  /// The caller's, in the order of the arguments. This kind of call need not use all of them. Empty for a first trace.
  std::vector<WeightShape> weights;
  DType dtype = float32;
  bool training = false;
  bool takes_lengths = false;
  std::size_t takes_states = 0;
  bool takes_seed = false;
  bool gives_penalty = false;
  bool gives_lengths = false;
  bool gives_states = false;
};

struct Weight {
  std::string name;
  Tensor value;
  bool trainable = true;
  /// Whether a call in training gives its new value.
  bool is_statistic = false;
};

struct Trace {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  /// The inputs, the lengths, the states, the weights and the seed, as far as they were requested.
  std::vector<Expr> arguments;
  /// The outputs, the penalty, the first output's lengths, in training the statistics, and the states.
  std::vector<Expr> results;

  std::vector<Weight> weights;
  bool draws = false;
  bool has_penalty = false;
};

/// `source` is a list of layers as JSON. Only with a `seed` are the weights given values.
Trace trace_layers(const Json& source, const CallRequest& request, std::optional<std::uint64_t> seed = {});
/// The inputs are those of the model's signature, followed by the lengths of the ragged ones.
Trace trace_model(std::string_view bytes, const CallRequest& request);

using WeightValues = std::map<std::string, Tensor>;

/// `tokens` is the number of different tokens, for inputs that are integers.
void save_layers(const std::string& path, const Json& source, const CallRequest& request, std::int64_t tokens,
                 const WeightValues& weights);
void save_with_weights(const std::string& path, std::string_view model_bytes, const WeightValues& weights);

}  // namespace gyre::python
