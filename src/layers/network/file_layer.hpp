#pragma once

#include <string>
#include <vector>

#include "gyre/core/layer.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// A layer whose computation comes from a file that its options name.
class FileLayer : public Layer {
 public:
  /// Before its first use. A relative path is within `folder`.
  virtual void open(const std::string& folder) = 0;
  /// Before each call: for each input, the field whose labels it holds, or null.
  virtual void set_labels(std::vector<const Field*> fields) = 0;

 protected:
  using Layer::Layer;
};

}  // namespace gyre
