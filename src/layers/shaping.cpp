#include "gyre/layers/shaping.hpp"

#include <algorithm>

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "layers/common.hpp"
#include "layers/multiply.hpp"

namespace gyre {
namespace {

NeuralVariable with_example_shape(const NeuralVariable& x, const Sizes& example) {
  const Shape& old = x.train().shape();
  const auto kept = old.begin() + std::min(x.rank(), is_sequence(x) ? 2 : 1);
  std::int64_t elements = 1;
  for (auto size = kept; size != old.end(); ++size) elements *= size->value();
  double named = 1;
  for (const std::int64_t size : example) named *= size < 0 ? 1 : static_cast<double>(size);
  const bool has_rest = std::ranges::find(example, -1) != example.end();
  if (named > static_cast<double>(elements) ||
      (has_rest ? elements % static_cast<std::int64_t>(named) != 0 : named != static_cast<double>(elements))) {
    fail("reshape: ", example, " does not fit the ", elements, " elements after the batch of ", x.train());
  }
  Shape shape(old.begin(), kept);
  for (const std::int64_t size : example)
    shape.emplace_back(size < 0 ? elements / static_cast<std::int64_t>(named) : size);
  return reshape(x.with_lengths({}), shape).with_lengths(x.lengths());
}

void require_steps(const NeuralVariable& x, const char* what) {
  if (!is_sequence(x)) fail(what, " needs a sequence [steps, batch, ...], not ", x.train());
}

/// The inputs in one shape but for their widths, and with the same lengths.
std::vector<NeuralVariable> aligned(std::vector<NeuralVariable> inputs, const char* what) {
  if (inputs.size() < 2) fail(what, " needs two inputs or more; name them in \"inputs\"");
  const Expr lengths = common_lengths(inputs, what);
  const Shape longest = std::ranges::max(inputs, {}, &NeuralVariable::rank).train().shape();
  for (NeuralVariable& input : inputs) {
    Shape shape = longest;
    shape.back() = input.dim();
    const bool repeats = input.rank() == 2 && shape.size() == 3 && !is_sequence(input);
    const auto fit = [&](const Expr& side) {
      const std::string subject = message("an input of ", what);
      if (!repeats) return require_shape(side, shape, subject);
      return broadcast_to(require_shape(side, {shape[1], shape[2]}, subject), shape);
    };
    input = lift(fit, input.with_lengths({})).with_lengths(lengths);
  }
  return inputs;
}

}  // namespace

Reshape::Reshape(const Options& options)
    : ShapingLayer(options),
      shape_(options.required<Sizes>("shape", "The sizes after the batch. One may be -1, which stands for the rest.",
                                     between(-1, max_units))) {
  if (std::ranges::count(shape_, -1) > 1 || std::ranges::count(shape_, 0) > 0) {
    options.fail("shape", "sizes must be above zero, but for at most one -1");
  }
}

NeuralVariable Reshape::compute(const NeuralVariable& x) { return with_example_shape(x, shape_); }

NeuralVariable Flatten::compute(const NeuralVariable& x) { return with_example_shape(x, {-1}); }

Transpose::Transpose(const Options& options)
    : ShapingLayer(options),
      order_(options.required<std::vector<int>>(
          "order", "For each axis of the output, steps and batch included, its place in the input.",
          between(0, max_rank - 1))) {
  for (int axis = 0; axis < std::ssize(order_); ++axis) {
    if (std::ranges::count(order_, axis) != 1) options.fail("order", "it must hold each of 0, 1, ... once");
  }
}

NeuralVariable Transpose::compute(const NeuralVariable& x) {
  if (x.lengths().defined() && !causal()) {
    fail("transpose: sequences of unequal lengths must keep their steps and batch in place, so start with [0, 1]");
  }
  return transpose(x.with_lengths({}), order_).with_lengths(x.lengths());
}

NeuralVariable Reverse::compute(const NeuralVariable& x) {
  require_steps(x, "reverse");
  return flip(x, 0);
}

Pool::Pool(const Options& options)
    : ShapingLayer(options),
      mode_(options.get("mode", "mean", "What is kept of the steps.", one_of({"last", "mean", "max"}))) {}

NeuralVariable Pool::compute(const NeuralVariable& x) {
  require_steps(x, "pool");
  Graph& graph = x.graph();
  const Dim& steps = x.train().shape(0);
  const NeuralVariable all = x.with_lengths({});
  Expr lengths = x.lengths().defined() ? x.lengths() : graph.value_of(steps);
  while (lengths.rank() < x.rank() - 1) lengths = expand_dims(lengths, -1);

  if (mode_ == "mean") return sum(all, {0}) / cast(maximum(lengths, 1), x.dtype());
  if (mode_ == "max") return select(lengths > 0, max(x, {0}), 0);
  Shape column(static_cast<std::size_t>(x.rank()), 1);
  column[0] = steps;
  return sum(select(reshape(graph.iota(int64, steps), column) == lengths - 1, all, 0), {0});
}

NeuralVariable Concatenate::combine(const std::vector<NeuralVariable>& inputs) {
  return concat(aligned(inputs, "concatenate"));
}

NeuralVariable Add::combine(const std::vector<NeuralVariable>& inputs) {
  const std::vector<NeuralVariable> terms = aligned(inputs, "add");
  NeuralVariable total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    if (terms[i].dim() != total.dim()) {
      fail("add needs equal widths, not ", total.dim(), " and ", terms[i].dim(),
           "; project one with a dense layer, or choose channels with skip");
    }
    total = total + terms[i];
  }
  return total;
}

NeuralVariable Multiply::combine(const std::vector<NeuralVariable>& inputs) {
  const std::vector<NeuralVariable> factors = aligned(inputs, "multiply");
  // NaN in the padding of one factor would reach the gradient of another.
  NeuralVariable product = clear_padding(factors[0]);
  for (std::size_t i = 1; i < factors.size(); ++i) {
    if (factors[i].dim() != product.dim()) {
      fail("multiply needs equal widths, not ", product.dim(), " and ", factors[i].dim(),
           "; project one with a dense layer");
    }
    product = product * clear_padding(factors[i]);
  }
  return product;
}

Skip::Skip(const Options& options) : ShapingLayer(options) {
  const auto channels =
      options.optional<Sizes>("channels", "The channels that are added, from 0; by default, all.", at_least(0));
  if (channels && channels->empty()) options.fail("channels", "name at least one");
  channels_ = channels.value_or(Sizes());
}

NeuralVariable Skip::combine(const std::vector<NeuralVariable>& inputs) {
  if (inputs.size() != 2) fail("skip takes two inputs, not ", inputs.size());
  const std::vector<NeuralVariable> both = aligned(inputs, "skip");
  std::vector<NeuralVariable> chosen;
  for (const std::int64_t channel : channels_) {
    if (channel >= both[1].dim()) fail("skip: the input has channels 0 to ", both[1].dim() - 1, ", not ", channel);
    chosen.push_back(slice(both[1], -1, channel, channel + 1));
  }
  const NeuralVariable skipped = chosen.empty() ? both[1] : concat(chosen);
  if (skipped.dim() != both[0].dim()) {
    fail("skip would add ", skipped.dim(), " channels to ", both[0].dim(), "; choose as many in \"channels\"");
  }
  return both[0] + skipped;
}

}  // namespace gyre
