#pragma once

namespace gyre::cuda {

/// The words in the environment's GYRE_CUDA_DEBUG, for finding faults and comparing speeds.
struct Switches {
  bool no_graphs = false;
  bool no_persistent = false;
  bool no_clusters = false;
  /// Every value gets memory of its own, of its exact size, so that a memory checker sees each overrun.
  bool exact_memory = false;
  /// Loops run in chunks of three steps. Otherwise only very long ones are cut into chunks.
  bool short_chunks = false;

  static Switches from_environment();
};

}  // namespace gyre::cuda
