#include "runtime/cpu/codegen/element_code.hpp"

#include <hwy/base.h>

#include <algorithm>
#include <cmath>

#include "core/graph/tensor_storage.hpp"
#include "core/ops/elementwise.hpp"
#include "runtime/cpu/codegen/tracing.hpp"

namespace gyre::cpu {
namespace traced_functions {
namespace {

namespace hn = tracing;
using hn::FloatTag;
using hn::Traced;

/// Leaves NaN as it is.
Traced limit(FloatTag d, Traced x, float low, float high) {
  return hn::Min(hn::Set(d, high), hn::Max(hn::Set(d, low), x));
}

Traced divide_in_range(Traced a, Traced b) { return hn::append(VectorOp::divide_in_range, {a, b}); }

#include "runtime/cpu/kernels/vector_functions.inc"

// These call into Highway's library of functions or the C library, and so stay with their kernels.
Traced log(FloatTag /*d*/, Traced /*x*/) { return {}; }
Traced log1p(FloatTag /*d*/, Traced /*x*/) { return {}; }
Traced sin(FloatTag /*d*/, Traced /*x*/) { return {}; }
Traced cos(FloatTag /*d*/, Traced /*x*/) { return {}; }
template <class... Arguments>
Traced by_lane(FloatTag /*d*/, Arguments... /*arguments*/) {
  return {};
}

/// Negative if the function cannot be traced.
int trace(VectorCode& code, const RowInstruction& map, std::array<int, 3> operands) {
  const FloatTag d{&code};
  const Traced a{&code, operands[0]};
  const Traced b{&code, operands[1]};
  const Traced c{&code, operands[2]};
#define GYRE_OPERATOR(name, integers, arity, form) \
  if (map.function == &op::name && map.on_integers == (integers)) return (form).value;
#define GYRE_OP(name, arity, reference, simd, ...) GYRE_OPERATOR(name, false, arity, simd)
#include "core/ops/elementwise.inc"
#include "runtime/cpu/kernels/vector_operators.inc"
  return -1;
}

}  // namespace
}  // namespace traced_functions

namespace {

/// Turns `a * b + c` into one instruction wherever nothing else needs the product. A subtraction is left alone: with
/// only one of its products rounded, `x * x - y * y` could be negative for equal values.
VectorCode with_multiply_adds(const VectorCode& code, std::vector<int>& results) {
  const std::vector<std::vector<int>> users = code.users(results);
  VectorCode fused;
  std::vector<int> values;
  for (int value = 0; value < code.size(); ++value) {
    VectorInstruction instruction = code[value];
    for (std::size_t i = 2; instruction.op == VectorOp::add && i-- > 0;) {
      const int term = instruction.operands[i];
      if (code[term].op != VectorOp::multiply || users[term].size() != 1) continue;
      instruction = {VectorOp::multiply_add,
                     {code[term].operands[0], code[term].operands[1], instruction.operands[1 - i]}};
    }
    for (int& operand : instruction.operands) operand = operand < 0 ? operand : values[operand];
    values.push_back(fused.add(instruction));
  }
  for (int& result : results) result = values[result];
  return fused;
}

class ElementTracer {
 public:
  ElementTracer(const RowPlan& plan, ElementCode& element) : plan_(plan), element_(element), code_(element.code) {}

  void trace(std::span<const RowInstruction> region) {
    for (auto instruction = region.begin(); instruction != region.end(); ++instruction) {
      std::array<int, 3> in{-1, -1, -1};
      for (std::size_t i = 0; i < instruction->operands.size(); ++i) in[i] = read(instruction->operands[i]);
      if (is_reduction(*instruction)) {
        (reduces_lines(*instruction) ? element_.line_reductions : element_.column_reductions)
            .push_back({in[0], position_of(instruction->result),
                        instruction->op == RowOp::line_sum || instruction->op == RowOp::column_sum});
        continue;
      }
      int value = in[0];
      if (instruction->op == RowOp::map) value = traced_functions::trace(code_, *instruction, in);
      if (instruction->op == RowOp::accumulate) value = code_.add(VectorOp::add, read(instruction->result), value);
      const int view = position_of(instruction->result);
      values_[view] = value;
      const auto overwrites = [&](const RowInstruction& later) {
        return same_location(later.result, instruction->result);
      };
      if (plan_.buffer(instruction->result).storage != Storage::registers &&
          std::none_of(instruction + 1, region.end(), overwrites))
        code_.store(value, {view});
    }
  }

 private:
  int position_of(const RowView& view) {
    std::vector<RowView>& views = element_.views;
    const auto found = std::ranges::find_if(views, [&](const RowView& other) {
      return same_location(view, other) && view.group_stride == other.group_stride;
    });
    const auto position = static_cast<int>(found - views.begin());
    if (found == views.end()) views.push_back(view);
    return position;
  }

  int read(const RowView& view) {
    const Expr& tensor = plan_.buffer(view).tensor;
    if (tensor.defined() && made_by(tensor, op::constant) && tensor.node()->attributes.tensor.size() == 1)
      return code_.constant(*elements<std::uint32_t>(tensor.node()->attributes.tensor));
    const int position = position_of(view);
    return values_.contains(position) ? values_[position] : code_.load({position});
  }

  const RowPlan& plan_;
  ElementCode& element_;
  VectorCode& code_;
  /// Of the views that have been written.
  std::map<int, int> values_;
};

}  // namespace

ElementCode::ElementCode(const RowPlan& plan, std::span<const RowInstruction> region) {
  ElementTracer(plan, *this).trace(region);
  std::vector<int> terms;
  for (const auto* kind : {&line_reductions, &column_reductions}) {
    for (const Reduction& reduction : *kind) terms.push_back(reduction.term);
  }
  code = with_multiply_adds(code, terms);
  auto term = terms.begin();
  for (auto* kind : {&line_reductions, &column_reductions}) {
    for (Reduction& reduction : *kind) reduction.term = *term++;
  }
  users = code.users(terms);
}

bool can_trace(const RowInstruction& map) {
  VectorCode code;
  return traced_functions::trace(code, map, {code.load({0}), code.load({1}), code.load({2})}) >= 0;
}

int combine(VectorCode& code, bool is_sum, int a, int b) {
  if (is_sum) return code.add(VectorOp::add, a, b);
  return traced_functions::larger_of(tracing::Traced{&code, a}, tracing::Traced{&code, b}).value;
}

int reduce_lanes(VectorCode& code, bool is_sum, std::vector<int> parts, int lanes) {
  if (parts.size() == 1) {
    int x = parts[0];
    for (auto distance = static_cast<std::uint32_t>(lanes) / 2; distance > 0; distance /= 2)
      x = combine(code, is_sum, x, code.add({VectorOp::swap_lanes, {x, -1, -1}, distance}));
    return x;
  }
  parts.resize(lanes, parts.back());
  for (std::size_t count = parts.size() / 2, round = 0; count > 0; count /= 2, ++round) {
    for (std::size_t i = 0; i < count; ++i) {
      const auto shuffled = [&](VectorOp op) { return code.add(op, parts[2 * i], parts[2 * i + 1]); };
      const int evens = shuffled(round < 2 ? VectorOp::even_lanes : VectorOp::even_blocks);
      parts[i] = combine(code, is_sum, evens, shuffled(round < 2 ? VectorOp::odd_lanes : VectorOp::odd_blocks));
    }
  }
  return parts[0];
}

int add_for(const Assembler::Traits& traits, VectorCode& code, const VectorInstruction& instruction) {
  if (instruction.op != VectorOp::divide_in_range) return code.add(instruction);
  const auto [a, b, unused] = instruction.operands;
  if (!traits.prefers_reciprocals) return code.add(VectorOp::divide, a, b);
  const int reciprocal = code.add(VectorOp::reciprocal, b);
  const bool is_of_one = a == code.constant(std::bit_cast<std::uint32_t>(1.0F));
  const int guess = is_of_one ? reciprocal : code.add(VectorOp::multiply, a, reciprocal);
  return code.add(VectorOp::multiply_add, code.add(VectorOp::negated_multiply_add, b, guess, a), reciprocal, guess);
}

}  // namespace gyre::cpu
