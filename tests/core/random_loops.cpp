#include "core/random_loops.hpp"

#include "gyre/core/heads.hpp"

namespace gyre::testing {
namespace {

Expr squashed_sum(const Expr& sequence) { return tanh(sum(sequence, {0})); }

}  // namespace

RandomLoops::RandomLoops(unsigned seed, DType dtype, std::optional<std::int64_t> width)
    : random_(seed), graph_(seed), dtype_(dtype), width_(width.value_or(one_in(5) ? 17 : 1 + below(4))) {
  const Axis steps = one_in(3) ? Axis(below(6)) : Axis("steps");
  const Axis batch = one_in(3) ? Axis(1 + below(4)) : Axis("batch");
  const Expr sequence = graph_.input("sequence", dtype, {steps, batch, width_});
  const Expr start = graph_.input("start", dtype, {batch, width_});
  weights_ = graph_.input("weights", dtype, {width_, width_});
  wide_weights_ = graph_.input("wide_weights", dtype, {2 * width_, 2 * width_});
  bias_ = graph_.input("bias", dtype, {width_});
  lengths_ = graph_.input("lengths", int32, {batch});
  tokens_ = graph_.input("tokens", int32, {batch});
  const Expr count = graph_.input("count", int64, {});
  inputs_ = {sequence, start, weights_, wide_weights_, bias_, lengths_, tokens_, count};
  total_ = graph_.variable("total", Tensor::full(dtype, {width_}, 0.25));

  Visible visible{{start}, {sequence}, {count}};
  visible.values.push_back(one_in(2) ? scanned(visible) : loop_value(visible));
  outputs_ = {visible.values.back(), extend(visible), visible.sequences.back(), total_};
}

Tensors RandomLoops::arguments(bool large) {
  const Shape& shape = inputs_[0].shape();
  const std::int64_t steps = shape[0].is_constant() ? shape[0].value() : (large ? 12 : 0) + below(7);
  const std::int64_t batch = shape[1].is_constant() ? shape[1].value() : (large ? 40 : 1) + below(one_in(4) ? 19 : 4);
  const double scale = 1 / std::sqrt(static_cast<double>(width_));
  const auto wholes = [&](std::int64_t end) {
    return random_tensor(random_, int32, {batch}, 0, static_cast<double>(end));
  };
  return {random_tensor(random_, dtype_, {steps, batch, width_}),
          random_tensor(random_, dtype_, {batch, width_}),
          random_tensor(random_, dtype_, {width_, width_}, -scale, scale),
          random_tensor(random_, dtype_, {2 * width_, 2 * width_}, -scale, scale),
          random_tensor(random_, dtype_, {width_}),
          wholes(steps + 1),
          wholes(width_),
          std::int64_t{below(5)}};
}

Expr RandomLoops::any_of(const Exprs& values) {
  // Recent values are likelier, so that little of the program is dead.
  return one_in(2) ? values.back() : values[static_cast<std::size_t>(below(static_cast<int>(values.size())))];
}

Expr RandomLoops::small_count(const Visible& visible) {
  const Expr counter = any_of(visible.counters);
  return (counter + below(4)) % 4;
}

Expr RandomLoops::extend(Visible& visible) {
  for (int left = 1 + below(3); left > 0; --left) {
    const bool loops = visible.depth < 3 && loops_left_ > 0 && one_in(3);
    const Expr value = loops ? loop_value(visible) : simple_value(visible);
    visible.values.push_back(value);
  }
  return visible.values.back();
}

Expr RandomLoops::simple_value(const Visible& visible) {
  const Expr a = visible.values.back();
  const Expr b = any_of(visible.values);
  switch (below(19)) {
    case 0:
      return a * b;
    case 1:
      return tanh(matmul(a, weights_) + b + bias_);
    case 2:
      return sigmoid(linear(a, weights_)) * tanh(linear(b, weights_) + linear(a, transpose(weights_)));
    case 3:
    case 4: {
      const Exprs gates = split(linear(concat(a, b), wide_weights_) + concat(bias_, bias_), 2);
      return sigmoid(gates[0]) * tanh(gates[1]);
    }
    case 5:
      return softmax(a + b) - 0.5 * b;
    case 6: {
      const Expr centred = a - mean(a, {-1}, true);
      return centred * rsqrt(mean(square(centred), {-1}, true) + 1) * bias_;
    }
    case 7:
      return select(graph_.uniform(dtype_, a.shape()) < 0.25, 0, a) + 0.1 * b;
    case 8:
      return a - 0.5 * mean(b, {0});
    case 9:
      return sin(a + cast(any_of(visible.counters), dtype_));
    case 10:
      return a * gather(weights_, tokens_) + 0.5 * b;
    case 11: {
      const Expr source = any_of(visible.sequences);
      return sum(softmax(sum(tanh(source + a), {-1}, true), 0) * source, {0}) + 0.5 * b;
    }
    case 12:
      total_.assign(tanh(total_ + mean(a, {0})));
      return b * total_;
    case 13: {
      // Its shape changes from step to step.
      const Dim count = Dim::of(small_count(visible));
      return squashed_sum(sin(broadcast_to(a, {count, a.shape(0), width_}) * b)) + 0.5 * a;
    }
    case 14:
      return grad(sin(a) * b, a);
    case 15: {
      const Expr product = a * bias_;
      return 0.5 * product + 0.3 * max(product + b, {-1}, true) + 0.3 * b * minimum(product + b, matmul(a, weights_));
    }
    case 16:
      return tanh(vecmat(a, outer(b, a) + weights_)) + 0.3 * max(outer(a, bias_) + weights_, {-2});
    case 17: {
      // Two heads, with weights and a matrix of their own.
      const Expr both = split_heads(concat(a, b), 2);
      const Expr mixed = linear(both, stack({weights_, transpose(weights_)}));
      return mean(tanh(matmul(matmul(both, transpose(mixed)), both)), {1});
    }
    default:
      return 0.5 * (flip(a, -1) + exp(-square(b)));
  }
}

Expr RandomLoops::body(Visible visible, const Exprs& values, const Expr& counter) {
  ++visible.depth;
  visible.values.insert(visible.values.end(), values.begin(), values.end());
  if (counter.defined()) visible.counters.push_back(counter);
  return extend(visible);
}

Expr RandomLoops::loop_value(Visible& visible) {
  --loops_left_;
  switch (below(8)) {
    case 0:
      return tapped(visible);
    case 1:
      return iterated(visible);
    case 2:
      return branched(visible);
    case 3:
      return through_array(visible);
    case 4:
      return through_list(visible);
    default:
      return scanned(visible);
  }
}

Expr RandomLoops::scanned(Visible& visible) {
  const ScanOptions options{.reverse = one_in(3), .lengths = one_in(2) ? lengths_ : Expr(), .checkpoint = one_in(6)};
  const bool stops = !(options.reverse && options.lengths.defined()) && one_in(5);
  const auto step_body = [&](const Exprs& carry, const Expr& element, LoopStep& step) {
    if (stops) step.until(step.index() == small_count(visible));
    const Expr mixed =
        one_in(2) ? tanh(linear(element, weights_) + matmul(carry[0], weights_)) : 0.5 * (carry[0] + element);
    const Expr first = body(visible, {carry[0], carry[1], element, mixed}, step.index());
    const Exprs choices{carry[0], carry[1], element, 0.5 * (first + carry[1]), visible.values[0], first};
    return Emit{Exprs{first, any_of(choices)}, any_of(choices)};
  };
  const Exprs initial{visible.values.back(), any_of(visible.values)};
  const auto [last, outputs] = scan(step_body, initial, any_of(visible.sequences), options);
  if (!stops) visible.sequences.push_back(outputs);
  return one_in(2) ? last[0] : 0.5 * (last[1] + squashed_sum(outputs));
}

Expr RandomLoops::tapped(const Visible& visible) {
  const OutputTaps initial{stack({visible.values[0], any_of(visible.values), visible.values.back()}), {-3, -1}};
  const ScanOptions options{.steps = Dim::of(small_count(visible)), .inclusive = true};
  return squashed_sum(
      scan([&](const Exprs& h, LoopStep& step) { return body(visible, h, step.index()); }, initial, options).outputs);
}

Expr RandomLoops::iterated(const Visible& visible) {
  const Expr count = small_count(visible);
  const WhileOptions options{.max_steps = one_in(3) ? std::optional<Dim>(2) : std::nullopt, .checkpoint = one_in(6)};
  const auto next = [&](const Expr& i, const Expr& v) { return std::tuple{i + 1, body(visible, {v}, i)}; };
  return get<1>(while_loop([&](const Expr& i, const Expr&) { return i < count; }, next,
                           std::tuple{0, visible.values.back()}, options));
}

Expr RandomLoops::branched(const Visible& visible) {
  const auto branch = [&] { return one_in(4) ? any_of(visible.values) : body(visible, {}, {}); };
  return cond(small_count(visible) < 2, branch, branch);
}

Expr RandomLoops::through_array(const Visible& visible) {
  const Expr a = visible.values.back();
  const TensorArray initial = one_in(2) ? TensorArray(graph_, 3, dtype_, a.shape()).write(0, a)
                                        : TensorArray::unstack(stack({a, visible.values[0], -a}));
  const auto update = [&](const TensorArray& array, const Expr& element, LoopStep& step) {
    const Expr& i = step.index();
    const Expr value = body(visible, {element, array.read(i % 3)}, i);
    const auto written = [&] { return array.write((i + below(3)) % 3, value); };
    return one_in(3) ? cond(i % 2 == 0, written, [&] { return array; }) : written();
  };
  const ScanOptions options{.reverse = one_in(3), .lengths = one_in(4) ? lengths_ : Expr(), .checkpoint = one_in(6)};
  const TensorArray last = foldl(update, initial, any_of(visible.sequences), options);
  return one_in(2) ? squashed_sum(last.stack()) : last.read(1) * initial.read(0);
}

Expr RandomLoops::through_list(const Visible& visible) {
  const Expr a = visible.values.back();
  const Expr count = small_count(visible);
  const auto grow = [&](const List& list, const Expr& v) {
    const int kind = below(4);
    const Expr next = body(visible, {kind == 0 ? squashed_sum(list.stack()) + v : v}, list.size());
    return std::tuple{kind == 1 ? list.push(v).push(a).pop().first : list.push(v), next};
  };
  const auto [list, last] = while_loop([&](const List& l, const Expr&) { return l.size() < count; }, grow,
                                       std::tuple{List(graph_, dtype_, a.shape()), a});
  if (one_in(2)) return 0.5 * (last + squashed_sum(list.stack()));
  const auto shrink = [](const List& rest, const Expr& v) {
    const auto [shorter, top] = rest.pop();
    return std::tuple{shorter, sin(v) * top};
  };
  return get<1>(while_loop([](const List& l, const Expr&) { return l.size() > 0; }, shrink, std::tuple{list, last}));
}

}  // namespace gyre::testing
