#include "gyre/layers/attention.hpp"

#include <cmath>

#include "core/messages/message.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/common.hpp"

namespace gyre {
namespace {

/// Not minus infinity, which would give NaN for an empty source.
constexpr double excluded_score = -1e30;

NeuralVariable batch_first(const NeuralVariable& sequence) { return transpose(sequence.with_lengths({}), {1, 0, 2}); }

}  // namespace

Attention::Attention(const Options& options)
    : Layer(options),
      additive_(options.get("score", "dot", "How a query and a key are compared.", one_of({"dot", "additive"})) ==
                "additive"),
      size_(options.optional<std::int64_t>(
          "size",
          "The width that queries and keys are projected to. Without it, additive scores take the keys' width, "
          "and dot products project nothing.",
          between(1, max_units))),
      scale_(options.optional<double>("scale", "The factor on the scores; by default 1 / sqrt(width) for dot products.",
                                      above(0))),
      mask_future_(options.get("mask_future", false, "Lets step t of the query see only steps up to t.")) {}

Attention::Memory Attention::prepare(const NeuralVariable& keys, const NeuralVariable& values) {
  const Call call(*this, {keys, values});
  require_sequence(keys, "attention");
  require_sequence(values, "attention");
  const Expr lengths = common_lengths({keys, values}, "attention, for its keys and values,");
  Memory memory{.keys = batch_first(clear_padding(keys.with_lengths(lengths)))};
  // One node for both gives a decoder's gradient one sum to keep, not two.
  const bool same = keys.train().is(values.train()) && keys.test().is(values.test());
  memory.values = same ? memory.keys : batch_first(clear_padding(values.with_lengths(lengths)));
  if (lengths.defined()) memory.real = transpose(real_steps(keys.with_lengths(lengths)), {1, 2, 0});

  const std::int64_t size = size_.value_or(keys.dim());
  const Initializer usual = init::fan_in(keys.dim());
  if (additive_ || size_) memory.keys = linear(memory.keys, weight("key.weight", {size, keys.dim()}, usual));
  if (additive_) memory.keys = memory.keys + bias("key.bias", {size}, usual);
  return memory;
}

/// `[batch, queries, source steps]`
NeuralVariable Attention::scores(const NeuralVariable& queries, const NeuralVariable& keys) {
  const std::int64_t size = keys.dim();
  const NeuralVariable asked =
      additive_ || size_ ? linear(queries, weight("query.weight", {size, queries.dim()}, init::fan_in(queries.dim())))
                         : queries;
  if (additive_) {
    const Expr readout = reshape(weight("score.weight", {1, size}, init::fan_in(size)), {size});
    const NeuralVariable score = sum(tanh(expand_dims(keys, 1) + expand_dims(asked, 2)) * readout, {-1});
    return scale_ ? score * *scale_ : score;
  }
  if (asked.dim() != size) {
    fail("attention: the query has width ", asked.dim(), " and the keys ", size, "; set \"size\" to project both");
  }
  return matmul(asked, transpose(keys)) * scale_.value_or(1 / std::sqrt(static_cast<double>(size)));
}

Attention::Result Attention::attend(const NeuralVariable& query, const Memory& memory) {
  const Call call(*this, {query});
  const bool single = query.rank() == 2;
  if (!single) require_sequence(query, "attention");
  if (single && mask_future_) fail("attention: \"mask_future\" needs a sequence of queries, not ", query.train());

  const NeuralVariable all = scores(single ? expand_dims(query, 1) : batch_first(clear_padding(query)), memory.keys);
  Expr allowed = memory.real;
  if (mask_future_) {
    Graph& graph = query.graph();
    const Expr past =
        graph.iota(int64, all.train().shape(2)) <= expand_dims(graph.iota(int64, all.train().shape(1)), 1);
    allowed = allowed.defined() ? allowed && past : past;
  }
  const NeuralVariable weights =
      allowed.defined() ? select(allowed, softmax(select(allowed, all, excluded_score)), 0) : softmax(all);

  const auto like_query = [&](const NeuralVariable& x) {
    return single ? squeeze(x, 1) : transpose(x, {1, 0, 2}).with_lengths(query.lengths());
  };
  return {like_query(matmul(weights, memory.values)), like_query(weights)};
}

NeuralVariable Attention::combine(const std::vector<NeuralVariable>& inputs) {
  if (inputs.size() > 3) fail("attention takes a query, keys and values, not ", inputs.size(), " inputs");
  return attend(inputs[0], prepare(inputs[inputs.size() > 1 ? 1 : 0], inputs.back())).context;
}

}  // namespace gyre
