#include "layers/network/layer_traits.hpp"

#include "gyre/layers/layers.hpp"
#include "gyre/layers/zoo.hpp"
#include "layers/decoder.hpp"
#include "layers/network/file_layer.hpp"
#include "layers/network/layer_graph.hpp"
#include "layers/penalty.hpp"
#include "layers/windows.hpp"

namespace gyre {
namespace {

template <class... Classes>
bool is_one_of(const Layer& layer) {
  return ((dynamic_cast<const Classes*>(&layer) != nullptr) || ...);
}

template <class Class>
void point_at(Class*& pointer, Layer& layer) {
  pointer = dynamic_cast<Class*>(&layer);
}

}  // namespace

LayerTraits::LayerTraits(Layer& layer)
    : has_table(is_one_of<Embedding>(layer)),
      may_recur(is_one_of<RecurrentLayer, LayerGroup, Decoder>(layer)),
      decides_width(is_one_of<Dense, LayerGroup, Concatenate, Decoder, FileLayer, LastSteps>(layer)),
      keeps_columns(is_one_of<Activation, ActivityPenalty, Dropout, BatchNorm, LayerNorm, zoo::RMSNorm>(layer)),
      adds_model_input(is_one_of<Skip>(layer)) {
  point_at(dense, layer);
  point_at(labels, layer);
  point_at(group, layer);
  point_at(file, layer);
  point_at(decoder, layer);
  point_at(recurrent, layer);
}

}  // namespace gyre
