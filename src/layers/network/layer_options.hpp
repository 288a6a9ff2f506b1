#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/layer.hpp"
#include "gyre/layers/registry.hpp"

// The options that a config adds to those of a layer's own class.
namespace gyre {

/// "initializer" and its kin, of a layer or of the whole model.
class InitializerOptions {
 public:
  InitializerOptions() = default;
  InitializerOptions(const Options& options, const Registry& registry, bool recurrent);

  /// With those of `outer` in place of any that are not given.
  Initializers over(const Initializers& outer) const;
  /// Once the layers are built, throws for one that made no parameter.
  void require_used() const;

 private:
  struct Given {
    Options options;
    std::shared_ptr<bool> used;
  };

  Initializer read(const Options& options, const Registry& registry, const char* name, const char* help);

  Initializers initializers_;
  std::vector<Given> given_;
};

/// One element of a config's list of layers.
struct LayerEntry {
  LayerEntry(const Options& of, const std::string& type, const Registry& registry);
  /// For a part that the layer with the options `of` makes itself.
  LayerEntry(const Options& of, std::unique_ptr<Layer> part, const std::vector<std::string>& sources)
      : options(of), made(std::move(part)), inputs(sources) {}

  Options options;
  /// Null for the type "shared".
  std::unique_ptr<Layer> made;
  std::optional<std::string> name;
  std::optional<std::vector<std::string>> inputs;
  InitializerOptions initializers;
  /// The layer that is used again, or whose weight a dense layer shares.
  std::optional<std::string> shared;
  std::optional<std::string> tie;
  /// Files.
  std::optional<std::string> init;
  std::optional<std::string> init_layer;
  std::optional<std::string> vectors;
};

/// Runs `action`, and reports its faults as faults of the config at `options`, unless they already say where they are.
void on_behalf_of(const Options& options, const std::function<void()>& action);

/// The types of `LayerEntry`.
TypeFamily layer_family(const Registry& registry);

}  // namespace gyre
