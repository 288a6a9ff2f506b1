// Draws are Philox of a key and a position, so they do not depend on order, threads or ranks.
#include <algorithm>
#include <numbers>

#include "core/graph/graph_state.hpp"
#include "core/ops/philox.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

std::uint32_t low(std::int64_t x) { return static_cast<std::uint32_t>(x); }
std::uint32_t high(std::int64_t x) { return static_cast<std::uint32_t>(static_cast<std::uint64_t>(x) >> 32); }

void expect_integer_scalars(const Node& node) {
  for (const Expr& operand : node.operands) expect(node, type_of(operand) == Type{int64, {}}, "it takes int64 scalars");
}

Type key_type(const Node& node) {
  expect_integer_scalars(node);
  return {int64, {}};
}

void evaluate_mix(const Evaluation& e) {
  const std::int64_t key = integer_at(e.operand(0));
  const std::int64_t number = integer_at(e.operand(1));
  const PhiloxWords bits = philox({low(number), high(number), 0, 0}, low(key), high(key));
  *elements<std::int64_t>(e.result) = static_cast<std::int64_t>(std::uint64_t{bits[0]} << 32 | bits[1]);
}

Type uniform_type(const Node& node) {
  expect_integer_scalars(node);
  expect(node, is_floating(node.attributes.dtype), "it draws floating-point values");
  return {node.attributes.dtype, node.attributes.dims};
}

void evaluate_uniform(const Evaluation& evaluation) {
  if (evaluation.result.size() == 0) return;
  const std::span<const std::int64_t> shape = evaluation.dims;
  const std::int64_t width = shape.empty() ? 1 : shape.back();
  const std::int64_t batch = shape.size() < 2 ? 1 : shape[shape.size() - 2];
  const std::int64_t first_row = shape.size() < 2 ? 0 : integer_at(evaluation.operand(1));
  const std::int64_t key = integer_at(evaluation.operand(0));
  const std::pair<std::int64_t, std::int64_t> rows = evaluation.share_of(evaluation.result.size() / width);
  with_floating_type(evaluation.result.dtype(), [&]<class T>(T) {
    // As many bits as the type holds exactly, so that no draw rounds up to 1.
    constexpr int dropped = sizeof(T) == 4 ? 8 : 0;
    constexpr T scale = sizeof(T) == 4 ? 0x1p-24 : 0x1p-32;
    for (std::int64_t row = rows.first; row < rows.second; ++row) {
      T* out = elements<T>(evaluation.result) + row * width;
      PhiloxWords position{0, low(first_row + row % batch), low(row / batch), high(row / batch)};
      for (std::int64_t column = 0; column < width; column += 4, ++position[0]) {
        const PhiloxWords bits = philox(position, low(key), high(key));
        for (std::int64_t i = 0; i < std::min<std::int64_t>(4, width - column); ++i) {
          out[column + i] = static_cast<T>(bits[i] >> dropped) * scale;
        }
      }
    }
  });
}

}  // namespace

const Op op::mix_key{"mix_key", 2, key_type, evaluate_mix, nullptr, {.cheap = true}};
const Op op::uniform{"uniform", 2, uniform_type, evaluate_uniform, nullptr, {.cheap = true, .divisible = true}};

std::vector<const Op*> random_ops() { return {&op::mix_key, &op::uniform}; }

Expr Graph::uniform(DType dtype, const Shape& shape) {
  const Expr state = random_state().stored();
  Expr key = apply(op::mix_key, {constant(static_cast<std::int64_t>(seed())), constant(state_->random_ops++)});
  key = apply(op::mix_key, {key, state[0]});
  std::vector<Expr> indices;
  for (const Scope* scope = state_->current; scope->parent != nullptr; scope = scope->parent)
    indices.push_back(scope->index);
  for (auto index = indices.rbegin(); index != indices.rend(); ++index) key = apply(op::mix_key, {key, *index});
  return apply(op::uniform, {key, state[1]}, {.dims = shape, .dtype = dtype});
}

Expr Graph::normal(DType dtype, const Shape& shape) {
  // Box and Muller's transform.
  const Expr radius = sqrt(-2 * log(1 - uniform(dtype, shape)));
  return radius * cos(2 * std::numbers::pi * uniform(dtype, shape));
}

}  // namespace gyre
