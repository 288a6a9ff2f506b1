#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/neural/penalty_term.hpp"
#include "core/signature/decoder_graph.hpp"
#include "core/signature/placeholders.hpp"
#include "gyre/core/options.hpp"
#include "gyre/core/signature.hpp"
#include "gyre/layers/loss.hpp"
#include "gyre/layers/registry.hpp"

namespace gyre {

/// An output of a network, with its target and loss.
struct Head {
  /// "output" where there is only one, else the name of its layer.
  std::string name;
  /// The name of its field in the signature.
  std::string target;
  /// Such as "cross_entropy".
  std::string loss_type;
  double loss_weight = 1;

  /// As the last layer gives it, such as logits.
  NeuralVariable output;
  /// Whether the output is `[steps, batch, ...]`. Its lengths are `output.lengths()`.
  bool per_step = true;
  /// Of the test side: probabilities `[..., classes]` for labels, else numbers in the data's units. A loss with several
  /// outputs per column (Gaussian, quantile) gives blocks of all columns side by side.
  Expr prediction;
  /// The same in the target's shape, for metrics: the mean, or the quantile nearest the median.
  Expr point_prediction;
  /// On scaled values.
  LossValue loss;
};

/// Compares an output with its target. The head's name, loss type and weight are left to the caller.
Head make_head(const Loss& loss, const NeuralVariable& output, const Field& field, const Expr& raw_target);

/// Of the weight that holds a factor for each quantile of a head whose loss has "calibrate".
std::string calibration_name(const std::string& head);

struct LayerSummary {
  std::string name;
  std::string type;
  /// Such as "[steps, batch, 128]".
  std::string output_shape;
  /// Elements. A shared or tied parameter counts where it was made.
  std::int64_t trainable = 0;
  std::int64_t not_trainable = 0;
};

/// A weight that PyTorch knows under a second name.
struct Tie {
  std::string alias;
  Variable variable;
};

struct Network {
  /// `make_placeholders(graph, signature)`
  std::vector<Placeholder> inputs;
  std::vector<Head> heads;
  /// The heads' mean losses, times their weights, added up.
  NeuralVariable loss;
  /// What its layers add to that in training.
  std::vector<PenaltyTerm> penalties;
  /// Each once, statistics included.
  std::vector<Parameter> parameters;
  std::vector<Tie> ties;
  /// Whether chunks with carried state give what one run does.
  bool causal = false;
  /// False if only the graph shows that, and some layer does not say so.
  bool says_causal = true;
  /// The first layer that is not causal, in words for a message.
  std::string non_causal_layer;
  std::vector<LayerSummary> layers;
  /// With `NetworkSettings::decoder_step`, if the last layer is a decoder.
  std::optional<DecoderGraph> decoder;

  /// The sum of the penalties' means, as float32.
  Expr penalty() const;
  /// What training minimises: the loss and the penalties.
  Expr objective() const { return penalties.empty() ? loss.train() : loss.train() + penalty(); }
};

struct NetworkSettings {
  /// Makes carried state, with writes under "training" and "test". It is an error if the network is not causal.
  bool carry_state = false;
  /// Makes carried state if the network is causal, as for a model file.
  bool carry_state_if_causal = false;
  /// Fills in `Network::decoder`, as for a model file. Such a graph cannot be trained.
  bool decoder_step = false;
  /// Builds under a `DryRun`: within limits, and with weights that are yet to be set.
  bool dry_run = false;
  /// Reads the files that layers name ("init", "vectors") from this folder. Off where weights come from elsewhere.
  bool preload = false;
  std::string folder;
};

/// A config's "model", "loss" and initializers.
class NetworkConfig {
 public:
  /// Reads and declares those keys of the config's root. Call `config.finish()`, and then `check`, before loading data.
  /// The registry must outlive this.
  NetworkConfig(const Options& config, const Registry& registry);

  /// Throws for faults between layers, such as a name that no layer has. `inputs` are the data's, if they are known.
  void check(const std::vector<std::string>& inputs = {}) const;

  /// Whether the loss on this target needs labels or numbers; empty if it takes either, or no loss is known to use it.
  std::optional<bool> takes_labels(const std::string& target) const;

  /// Makes the layers anew, in a graph that has no network yet. Sizes that come from the data are filled into the
  /// config.
  Network build(Graph& graph, const Signature& signature, const NetworkSettings& settings = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace gyre
