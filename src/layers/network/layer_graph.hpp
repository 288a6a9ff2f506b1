#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "gyre/core/signature.hpp"
#include "layers/network/layer_options.hpp"
#include "layers/network/layer_traits.hpp"
#include "layers/network/network.hpp"

namespace gyre {

/// What is known of the values that flow through a model, in its groups too.
struct Provenance {
  /// The input whose labels these are.
  std::unordered_map<Expr, const Field*> labels;
  /// Vectors that sum up a sequence. A sequence made from one needs all steps at once.
  std::unordered_set<Expr> summaries;
};

/// A config's list of layers, wired by name.
class LayerGraph {
 public:
  using Values = std::map<std::string, NeuralVariable>;
  /// Names a layer and keeps it alive.
  using Adopt = std::function<Layer&(const std::string& name, std::unique_ptr<Layer> layer)>;

  /// Layers without a name take their position if `numbered`, and else their type.
  LayerGraph(const std::vector<Options>& list, const Registry& registry, bool numbered, const Adopt& adopt,
             const Initializers& initializers = {});
  LayerGraph(std::vector<LayerEntry> entries, bool numbered, const Adopt& adopt, const Initializers& initializers = {});

  std::vector<std::string> names() const;
  const Options& options_of(const std::string& name) const;
  const LayerTraits& traits_of(const std::string& name) const;

  /// Throws for faults of the wiring that need no data. `outputs` are the layers that something outside uses, and are
  /// `sized` if the data will tell their width. `inputs` is empty if their names are not known yet.
  void check(std::vector<std::string> inputs, const std::vector<std::string>& outputs, bool sized) const;
  /// Gives a width to the dense layers without one that lead to `output`.
  void set_output_size(const std::string& output, std::int64_t size);

  /// The layers, in groups too, that take the columns of the input and give those of `output`.
  std::vector<Options> from_columns_to(const std::string& output) const;

  /// The output of each layer. Every input must be used.
  Values run(const Values& inputs, Provenance& provenance);

  /// The options of the first layer that keeps the model from being causal, as far as is known by now.
  const Options* not_causal() const;
  /// The options of the innermost layer that made the nodes with this label; of the last layer, if none did.
  const Options& options_of_maker(const std::string& label) const;

  // After `run`.
  void require_used_initializers() const;
  void preload(const std::string& folder) const;
  /// Has each `FileLayer` read its file.
  void open_files(const std::string& folder) const;
  std::vector<Tie> ties() const;
  std::vector<LayerSummary> summaries() const;

 private:
  struct Wired {
    LayerEntry entry;
    std::string name;
    /// The entry that made `layer`: this one, unless it is shared.
    std::size_t origin = 0;
    Layer* layer = nullptr;
    LayerTraits traits;
    std::vector<std::string> inputs;

    NeuralVariable output;
    const Field* labels = nullptr;
    bool spreads_summary = false;
  };

  void name_layers(bool numbered);
  /// Among the layers before `end`.
  std::optional<std::size_t> find(const std::string& name, std::size_t end) const;
  std::size_t require_earlier(std::size_t user, const char* option, const std::string& name) const;
  /// Which layers are `outputs` or lead to one, through layers that `pass`.
  std::vector<bool> leading_to(const std::vector<std::string>& outputs, bool (*pass)(const Wired&)) const;
  static bool leaves_width_open(const Wired& wired);
  static LayerGraph* inner_graph(const Wired& wired);
  void run_layer(Wired& wired, const std::vector<NeuralVariable>& inputs, Provenance& provenance);

  std::vector<Wired> layers_;
  std::map<std::string, std::size_t> positions_;
};

/// What the layers of a group call its inputs.
std::vector<std::string> group_inputs(std::size_t count);

/// The config's "block": a `LayerGraph` as one layer.
class LayerGroup : public Layer {
 public:
  LayerGroup(const Options& options, const Registry& registry) : LayerGroup(options, registry, false) {}

  LayerGraph& inner() { return inner_; }
  /// Gives a width to the last dense layers that have none.
  virtual void set_output_size(std::int64_t size) { inner_.set_output_size(inner_.names().back(), size); }
  /// For the next call.
  void share(Provenance& provenance) { shared_ = &provenance; }

  bool causal() const override { return inner_.not_causal() == nullptr; }

 protected:
  LayerGroup(const Options& options, const Registry& registry, bool numbered);
  LayerGroup(const Options& options, std::vector<LayerEntry> entries, bool numbered);

  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;

 private:
  bool takes_labels() const override { return true; }

  LayerGraph inner_;
  Provenance* shared_ = nullptr;
};

/// The config's "chain".
class NumberedGroup final : public LayerGroup {
 public:
  NumberedGroup(const Options& options, const Registry& registry) : LayerGroup(options, registry, true) {}
};

}  // namespace gyre
