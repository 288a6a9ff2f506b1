// Classes are drawn from a list of slots, in which each class has at least one, and common classes have more. The list
// is cut into as many equal parts as there are samples, and one slot is drawn from each. Independent draws would give
// the gradient no bias at all, but so much more noise that models come out far worse.
#include "layers/losses/sampled_softmax.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

constexpr std::int64_t slots_per_class = 4;

/// It is followed by the number of samples, and by "/slots" or "/log_chances".
std::string sampling_prefix(const std::string& target) { return message("sampling/", target, '/'); }

/// How many slots each class gets: in proportion to the counts to the power of 3/4, as in word2vec, but no more than
/// it takes to be drawn once.
std::vector<std::int64_t> share_out_slots(std::span<const double> counts, std::int64_t samples) {
  const std::int64_t spare = (slots_per_class - 1) * std::ssize(counts);
  const std::int64_t slots_per_draw = slots_per_class * std::ssize(counts) / samples;
  const auto most = static_cast<double>(slots_per_draw - 1);
  std::vector<double> weights;
  // The constant stands for the classes that were not counted.
  for (const double count : counts) weights.push_back(std::pow(count + 0.1, 0.75));
  const auto total_at = [&](double factor) {
    return std::accumulate(weights.begin(), weights.end(), 0.0,
                           [&](double total, double weight) { return total + std::min(factor * weight, most); });
  };
  double low = 0;
  double high = most / std::ranges::min(weights);
  for (int round = 0; round < 60; ++round) {
    const double middle = (low + high) / 2;
    (total_at(middle) < static_cast<double>(spare) ? low : high) = middle;
  }
  std::vector<std::int64_t> slots;
  double wanted = 0;
  std::int64_t given = 0;
  for (const double weight : weights) {
    wanted += std::min(high * weight, most);
    const std::int64_t end =
        slots.size() + 1 == weights.size() ? spare : std::min<std::int64_t>(spare, std::llround(wanted));
    slots.push_back(1 + end - std::exchange(given, end));
  }
  return slots;
}

struct ClassSampling {
  /// The class of each slot.
  Variable slots;
  /// For each class, the logarithm of how often it is expected among the samples.
  Variable log_chances;

  void set(std::span<const std::int64_t> slots_of_classes, std::int64_t samples) const {
    const auto total = static_cast<double>(slots.value().size());
    std::vector<std::int32_t> classes;
    std::vector<double> logs;
    for (const std::int64_t count : slots_of_classes) {
      classes.insert(classes.end(), static_cast<std::size_t>(count), static_cast<std::int32_t>(logs.size()));
      logs.push_back(std::log(static_cast<double>(samples * count) / total));
    }
    slots.set(Tensor::of(classes));
    log_chances.set(Tensor::of(logs).cast(float32));
  }
};

ClassSampling new_sampling(Graph& graph, const std::string& target, std::int64_t classes, std::int64_t samples) {
  std::string name = message(sampling_prefix(target), samples);
  while (graph.find_variable(name + "/slots")) name += '+';
  const ClassSampling sampling{graph.variable(name + "/slots", Tensor::zeros(int32, {slots_per_class * classes})),
                               graph.variable(name + "/log_chances", Tensor::zeros(float32, {classes}))};
  sampling.set(std::vector(static_cast<std::size_t>(classes), slots_per_class), samples);
  return sampling;
}

/// `linear(input, weight) + bias`, where the bias may be undefined.
struct OutputLayer {
  explicit OutputLayer(Expr logits) {
    if (made_by(logits, op::add) && logits.node()->operands[1].shape() == Shape{logits.shape(-1)}) {
      bias = logits.node()->operands[1];
      logits = logits.node()->operands[0];
    }
    if (!made_by(logits, op::matmul) || logits.node()->attributes.ints[0] == 0) {
      fail("\"samples\" needs the output of a dense layer, with no activation and no other layer after it");
    }
    input = logits.node()->operands[0];
    weight = logits.node()->operands[1];
  }

  Expr with_bias(const Expr& products, const Expr& classes) const {
    return bias.defined() ? products + gather(bias, classes) : products;
  }

  Expr input;
  Expr weight;
  Expr bias;
};

}  // namespace

Expr sampled_cross_entropy(const Expr& logits, const Expr& labels, std::int64_t samples, const std::string& target) {
  const std::int64_t classes = logits.shape(-1).value();
  if (samples >= classes) fail("\"samples\" is ", samples, ", but there are only ", classes, " classes; remove it");
  const OutputLayer layer(logits);
  Graph& graph = logits.graph();
  const ClassSampling sampling = new_sampling(graph, target, classes, samples);
  const auto log_chance = [&](const Expr& of) {
    return cast(gather(sampling.log_chances.stored(), of), logits.dtype());
  };

  // A vector of draws has no batch axis, so all ranks draw the same.
  const std::int64_t slots = slots_per_class * classes;
  const Expr positions = (graph.iota(float64, samples) + graph.uniform(float64, {samples})) *
                         (static_cast<double>(slots) / static_cast<double>(samples));
  const Expr drawn = cast(gather(sampling.slots.stored(), minimum(cast(positions, int64), slots - 1)), labels.dtype());

  const Expr own = layer.with_bias(sum(layer.input * gather(layer.weight, labels), {-1}), labels);
  const Expr others = linear(layer.input, gather(layer.weight, drawn)) + layer.with_bias(-log_chance(drawn), drawn);
  // Its exponential is an unbiased estimate of the odds against the label.
  const Expr log_odds = squeeze(log_sum_exp(select(expand_dims(labels, -1) == drawn, -1e30, others)), -1) - own;
  // The gradient treats the label as one more draw, which puts its optimum close to the full softmax's. The value
  // leaves that out, so that it compares with the exact loss.
  const Expr objective = softplus(log_odds + log_chance(labels));
  return objective + stop_gradient(softplus(log_odds) - objective);
}

bool samples_classes_of(const Graph& graph, const std::string& target) {
  return std::ranges::any_of(graph.variables(), [prefix = sampling_prefix(target)](const Variable& variable) {
    return variable.name().starts_with(prefix);
  });
}

void fit_class_sampling(const Graph& graph, const std::string& target, std::span<const double> counts) {
  const std::string prefix = sampling_prefix(target);
  for (const Variable& slots : graph.variables()) {
    const std::string& name = slots.name();
    if (!name.starts_with(prefix) || !name.ends_with("/slots") || name.find('/', prefix.size()) != name.rfind('/'))
      continue;
    const std::int64_t samples = std::stoll(name.substr(prefix.size()));
    const ClassSampling sampling{slots, graph.find_variable(name.substr(0, name.rfind('/')) + "/log_chances").value()};
    sampling.set(share_out_slots(counts, samples), samples);
  }
}

}  // namespace gyre
