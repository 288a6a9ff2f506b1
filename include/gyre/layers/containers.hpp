#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gyre/core/neural_variable.hpp"

namespace gyre {

/// A group of layers whose parameters are named, listed, frozen and loaded together. Call its parts in any way.
class Block : public Layer {
 public:
  explicit Block(const std::string& name) { set_name(name); }

  using Layer::add;
};

/// Layers in a row. The first takes all of the chain's inputs.
class Chain final : public Layer {
 public:
  Chain() = default;
  explicit Chain(const std::string& name) { set_name(name); }

  template <std::derived_from<Layer> Part, class... Arguments>
  Part& add(const std::string& name, Arguments&&... arguments) {
    Part& part = Layer::add<Part>(name, std::forward<Arguments>(arguments)...);
    parts_.push_back(&part);
    return part;
  }

  bool causal() const override;

 private:
  bool takes_labels() const override { return true; }
  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;

  std::vector<Layer*> parts_;
  /// Whether a part made a sequence out of a summary of one, so that each step needs all steps.
  bool spreads_summary_ = false;
};

}  // namespace gyre
