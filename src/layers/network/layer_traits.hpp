#pragma once

#include "gyre/core/layer.hpp"

namespace gyre {

class Decoder;
class Dense;
class FileLayer;
class LabelLayer;
class LayerGroup;
class RecurrentLayer;

/// All that a config's wiring needs to know of a layer's class. A subclass, as in a plugin, has its base's traits.
struct LayerTraits {
  LayerTraits() = default;
  explicit LayerTraits(Layer& layer);

  // The layer itself, if it is of that class, and else null.
  /// Takes its size from the data, or its weight from another layer.
  Dense* dense = nullptr;
  /// Takes its number of classes from the data.
  LabelLayer* labels = nullptr;
  LayerGroup* group = nullptr;
  FileLayer* file = nullptr;
  Decoder* decoder = nullptr;
  RecurrentLayer* recurrent = nullptr;

  /// Whether it has a table that can start from word vectors.
  bool has_table = false;
  /// Whether it is, or may hold, a recurrent layer.
  bool may_recur = false;
  /// Whether the width of its output may differ from its input's even without the option "size".
  bool decides_width = false;
  /// Whether each column of its output comes from the same column of its input.
  bool keeps_columns = false;
  /// Whether its second input, unless it is named, is the model's.
  bool adds_model_input = false;
};

}  // namespace gyre
