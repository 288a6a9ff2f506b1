#pragma once

#include <optional>
#include <string>

#include "gyre/train/callbacks.hpp"
#include "layers/network/network.hpp"

namespace gyre {

/// The options of a config's "train" section that say which weights to start from.
struct InitialWeights {
  explicit InitialWeights(const Options& train);

  /// Throws for faults that need no file.
  void check() const;
  /// Sets the parameters from `path`, where `file` is. Lists all tensors that are missing, unused or misshapen: in an
  /// error, or in a warning if the load may be partial. A bias that the file leaves out becomes zeros.
  void load(const std::string& path, const Network& network, const Signature& signature,
            const Callbacks& callbacks) const;

  Options section;
  std::optional<std::string> file;
  Json renames;
  bool partial;
};

}  // namespace gyre
