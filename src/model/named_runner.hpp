#pragma once

#include <map>

#include "model/file/named_call.hpp"
#include "runtime/hardware.hpp"

namespace gyre {

/// An imported model's own graph, compiled.
class NamedRunner {
 public:
  NamedRunner(const SavedModel& model, const Hardware& hardware);

  /// Whether these are a stream's steps for `predict`, and not the inputs of one call.
  bool are_sequences(const std::map<std::string, Tensor>& inputs) const;
  std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs) const;

 private:
  Graph graph_;
  NamedCall call_;
  Function function_;
};

}  // namespace gyre
