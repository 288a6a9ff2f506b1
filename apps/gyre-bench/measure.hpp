#pragma once

#include <string>

#include "gyre/core/json.hpp"
#include "gyre/runtime/device.hpp"

namespace gyre::bench {

struct Workload {
  std::string cell;
  /// "train", "infer", or "step" for one call of `Stream::step` at a time.
  std::string mode;
  std::int64_t steps = 0;
  std::int64_t batch = 0;
  std::int64_t input = 0;
  std::int64_t hidden = 0;
  /// 0 for a cell with vector states.
  std::int64_t heads = 0;
};

struct Settings {
  double seconds = 0.7;
  int threads = 0;
  Device device;
  /// Lengths spread evenly from 1 to the number of steps.
  bool ragged = false;
  /// One step of noise, then silence, and no biases to keep the state from decaying.
  bool impulse = false;
  /// Products as in a quantised model.
  bool int8 = false;
  bool profile = false;
  /// Gives the cost model's figures instead of times.
  bool estimates = false;
};

/// Checks the workload's results against the reference back end, and then times it. Gives "ms" and its companions.
Json measure(const Workload& workload, const Settings& settings);

}  // namespace gyre::bench
