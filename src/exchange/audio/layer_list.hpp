#pragma once

#include <set>
#include <string>
#include <vector>

#include "model/file/saved_model.hpp"

namespace gyre {

/// A causal model whose layers each take the output before them, for a format that can hold no other.
class LayerList {
 public:
  struct Entry {
    std::string name;
    std::string type;
    Json options;

    /// Whether the option is absent or has this value.
    bool has(const char* option, const Json& value) const;
    std::string text(const char* option) const { return options.at(option).as_string(); }
    std::int64_t integer(const char* option) const { return options.at(option).as_integer(); }
  };

  LayerList(const SavedModel& model, std::string format);

  /// Without those that do nothing at test time, and without a final skip.
  std::vector<Entry> layers;
  /// How many of the input's first channels a final skip adds.
  std::int64_t skipped_channels = 0;
  /// What the loss applies to the last layer's output: "softmax", "sigmoid" or nothing.
  std::string final_activation;
  std::vector<std::string> warnings;

  const Field& input() const { return model_.signature.inputs[0]; }
  const Field& target() const { return model_.signature.targets[0]; }
  bool has_scalers() const;

  Tensor weight(const Entry& layer, const std::string& name) const;
  /// The one that goes with "weight" and this suffix. Zeros if the layer has none.
  Tensor bias(const Entry& layer, const std::string& suffix = "") const;
  /// Refuses any option that makes the layer differ from PyTorch's, or that is not known here, other than those that
  /// the caller has `handled`.
  void require_standard(const Entry& layer, const std::set<std::string>& handled = {}) const;

  [[noreturn]] void refuse(const std::string& reason) const;
  [[noreturn]] void refuse(const Entry& layer, const std::string& reason) const;

 private:
  void read_layers(const Json& list);
  void read_loss(const Json& loss);

  const SavedModel& model_;
  std::string format_;
};

}  // namespace gyre
