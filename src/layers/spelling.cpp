#include "layers/spelling.hpp"

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "gyre/layers/cells.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"

namespace gyre {

Spelling::Spelling(const Options& options)
    : LabelLayer(options),
      embedding_size_(options.get<std::int64_t>("embedding_size", 16, "The width of each character's vector.",
                                                between(1, max_units))),
      size_(read_size(options, "The units of each direction. The output is twice as wide.")) {}

NeuralVariable Spelling::compute(const NeuralVariable& x) {
  if (x.rank() != 3) {
    fail("spelling takes the characters of each word, not ", x.train(),
         R"(; set the data's "characters", and give this layer "inputs": ["characters"])");
  }
  if (reader_ == nullptr) {
    reader_ = &add<LSTM>("lstm", Options{{"size", size_}, {"bidirectional", true}, {"output", "last"}});
  }
  const Expr table = weight("embedding.weight", {classes(), embedding_size_}, init::normal());
  const Shape shape = x.train().shape();
  // Each word of the batch becomes a sequence of its own.
  const Expr words = reshape(checked_labels(x.train()), {shape[0] * shape[1], shape[2]});
  const Expr lengths = cast(sum(cast(words != 0, int32), {1}), int32);
  const NeuralVariable characters = NeuralVariable(gather(table, transpose(words))).with_lengths(lengths);
  return reshape((*reader_)(characters), {shape[0], shape[1], 2 * size_}).with_lengths(x.lengths());
}

}  // namespace gyre
