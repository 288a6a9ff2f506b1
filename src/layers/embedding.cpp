#include "gyre/layers/embedding.hpp"

#include <algorithm>

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"

namespace gyre {
namespace {

Initializer with_zero_row(const Initializer& initializer, std::int64_t row) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    Tensor table = initializer(shape, seed).cast(float64);
    if (table.shape() == shape) std::fill_n(table.mutable_values<double>().begin() + row * shape[1], shape[1], 0.0);
    return table;
  };
}

}  // namespace

LabelLayer::LabelLayer(const Options& options)
    : Layer(options),
      classes_(options.optional<std::int64_t>("classes", "The number of labels or tokens; by default, the data's.",
                                              between(1, max_units))) {}

std::int64_t LabelLayer::classes() const {
  if (!classes_) fail("the number of labels is not known; give the option \"classes\"");
  return *classes_;
}

Expr LabelLayer::checked_labels(const Expr& x) const {
  if (!is_integer(x.dtype())) fail("this layer takes labels or tokens, not numbers (", x, "); use a dense layer");
  return check_index(x, classes(), "a label given to " + name());
}

Embedding::Embedding(const Options& options)
    : LabelLayer(options),
      size_(read_size(options, "The width of each vector.")),
      padding_index_(options.optional<std::int64_t>(
          "padding_index", "A label whose vector starts as zeros and is not trained.", at_least(0))) {}

Expr Embedding::compute_tensor(const Expr& x) {
  const Expr labels = checked_labels(x);
  if (!padding_index_) return gather(weight("weight", {classes(), size_}, init::normal()), labels);

  if (*padding_index_ >= classes()) fail("padding_index is ", *padding_index_, ", with only ", classes(), " classes");
  const Initializer chosen = initializers().weights;
  const Initializer initializer = with_zero_row(chosen ? chosen : init::normal(), *padding_index_);
  const Expr vectors = gather(parameter("weight", {classes(), size_}, initializer), labels);
  return select(expand_dims(labels == *padding_index_, -1), stop_gradient(vectors), vectors);
}

Expr OneHot::compute_tensor(const Expr& x) {
  const Expr labels = checked_labels(x);
  return one_hot(labels, classes(), dtype());
}

}  // namespace gyre
