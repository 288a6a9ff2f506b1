// ONNX's Loop. Exporters pass counters, constants and growing lists through it as if they were state, and end a plain
// `for` by a condition. So the body is built, studied, and built again with what was learnt, until nothing is new.
#include <algorithm>
#include <utility>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "exchange/onnx_import/loop_builder.hpp"
#include "exchange/onnx_import/operators/bodies.hpp"

namespace gyre::onnx_import {
namespace {

/// A trip count from here on stands for "until the condition ends it".
constexpr std::int64_t endless_trips = (std::int64_t{1} << 31) - 1;
constexpr int max_condition_depth = 8;

/// A value that passes from step to step.
struct Carried {
  enum class Role : std::uint8_t { state, unchanged, counter, list };

  Value initial;
  Role role = Role::state;
  /// For state.
  std::optional<Packing> packing;
  /// For a counter.
  std::int64_t increment = 0;
};

class LoopTranslation {
 public:
  explicit LoopTranslation(Call& call)
      : c_(call), body_(*call.required("body", Attribute::Kind::graph).graph), enter_(call.graph.constant(true)) {
    if (c_.has(0) && (!c_.dim(0).is_constant() || c_.dim(0).value() < endless_trips))
      steps_ = c_.known.larger(c_.dim(0), 0);
    if (c_.has(1)) enter_ = c_.known.folded(c_.scalar(1));
    for (std::size_t i = 2; i < c_.input_count(); ++i) {
      if (c_.value(i).list) {
        carried_.push_back({c_.value(i), Carried::Role::list});
        continue;
      }
      Packing packing(c_[i]);
      // An empty value is there to grow.
      for (int axis = 0; axis < c_[i].rank(); ++axis) packing.varies[axis] = c_[i].shape(axis) == 0;
      carried_.push_back({c_[i], Carried::Role::state, packing});
    }
    if (body_.outputs.size() <= carried_.size()) fail("its body has too few outputs");
  }

  void run() {
    while (!try_body()) continue;
  }

 private:
  using Role = Carried::Role;

  bool is_true(const Expr& condition) { return c_.known.dims(condition)[0] == 1; }

  Expr counted(const Carried& counter, const Expr& steps) {
    const Expr& start = counter.initial.tensor;
    return start + cast(steps * c_.graph.constant(counter.increment), start.dtype());
  }

  /// Returns whether the loop was made. If not, it has learnt something.
  bool try_body() {
    std::vector<Expr> starts;
    for (const Carried& value : carried_) {
      if (value.role != Role::state) continue;
      for (const Expr& part : value.packing->pack(value.initial.tensor)) starts.push_back(part);
    }
    LoopBuilder loop(c_.graph, {.name = c_.node.name, .steps = steps_});
    const Scope* scope = loop.loop.scope;
    c_.known.note_size(Dim::of(loop.index()));
    std::vector<Expr> parameters;
    for (const Expr& start : starts) parameters.push_back(loop.add_carry(start));
    std::vector<Value> inputs{loop.index(), c_.graph.constant(true)};
    std::size_t next = 0;
    for (const Carried& value : carried_) {
      if (value.role == Role::state) inputs.emplace_back(value.packing->unpack(c_.known, parameters, next));
      if (value.role == Role::unchanged) inputs.push_back(value.initial);
      if (value.role == Role::counter) inputs.emplace_back(counted(value, loop.index()));
      if (value.role == Role::list) inputs.emplace_back(Value::List{.continues = {{scope, inputs.size()}}});
    }
    LoopBuilder* const around = std::exchange(c_.translator.loop, &loop);
    std::vector<Value> outputs = c_.run(body_, inputs);
    c_.translator.loop = around;

    bool learnt = false;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const bool is_carried = i > 0 && i <= carried_.size();
      if (is_carried && carried_[i - 1].role == Role::list) continue;
      outputs[i] = with_declared_sizes(c_, outputs[i], body_.outputs[i], scope);
      if (is_carried) learnt = study(carried_[i - 1], inputs[i + 1].tensor, outputs[i].tensor, scope) || learnt;
    }
    const Expr proceed = reshape(outputs[0].tensor, {});
    if (learnt || study_condition(proceed, loop)) return false;
    if (!is_counted_ && !(steps_ && is_true(enter_) && is_true(proceed))) {
      loop.loop.enter = enter_;
      loop.loop.proceed = proceed;
    }
    finish(loop, inputs, outputs);
    return true;
  }

  /// Returns whether the value's role or packing changed.
  bool study(Carried& value, const Expr& before, const Expr& after, const Scope* scope) {
    if (value.role != Role::state) return false;
    if (after.rank() != before.rank() || after.dtype() != before.dtype())
      fail<Unsupported>("a value enters its body as ", before, " and leaves it as ", after);
    if (after.is(before)) {
      value.role = Role::unchanged;
      return true;
    }
    if (is_integer(after.dtype()) && after.shape() == before.shape() && element_count(after.shape()) == 1) {
      if (const Dim increment = c_.known.dims(after)[0] - c_.known.dims(before)[0]; increment.is_constant()) {
        value.role = Role::counter;
        value.increment = increment.value();
        return true;
      }
    }
    bool changed = false;
    for (int axis = 0; axis < after.rank(); ++axis) {
      const Dim& old = before.shape(axis);
      const Dim& size = after.shape(axis);
      // Two free sizes are most likely one that the file has two names for, which is checked as the model runs.
      const bool grows = size != old && (is_computed_in(size, scope) || old.is_constant() ||
                                         c_.known.at_least(size - old, 1) || (size - old).is_constant());
      if (grows && !value.packing->varies[axis]) changed = value.packing->varies[axis] = true;
    }
    return changed;
  }

  /// Whether all that `condition` does is to compare the step with sizes from outside the body. Adds the most steps
  /// that each comparison allows to `bounds`.
  bool find_step_bounds(const Expr& condition, const LoopBuilder& loop, int depth, Shape& bounds) {
    if (!KnownValues::has_dims(condition) || depth > max_condition_depth) return false;
    if (is_true(condition)) return true;
    const Node& node = *condition.node();
    if (node.op == &op::reshape) return find_step_bounds(node.operands[0], loop, depth + 1, bounds);
    if (node.op == &op::logical_and) {
      return find_step_bounds(node.operands[0], loop, depth + 1, bounds) &&
             find_step_bounds(node.operands[1], loop, depth + 1, bounds);
    }
    if ((node.op != &op::less && node.op != &op::less_equal) || !KnownValues::has_dims(node.operands[0])) return false;
    const Dim room = c_.known.dims(node.operands[1])[0] - c_.known.dims(node.operands[0])[0];
    // The step `index + 1` is taken if there is room.
    bounds.push_back(room + Dim::of(loop.index()) + (node.op == &op::less ? 1 : 2));
    return !is_computed_in(bounds.back(), loop.loop.scope);
  }

  /// Returns whether the condition has just turned out to be a count of the steps.
  bool study_condition(const Expr& proceed, const LoopBuilder& loop) {
    Shape bounds;
    if (is_counted_ || !is_true(enter_) || !find_step_bounds(proceed, loop, 0, bounds) || bounds.empty()) return false;
    for (const Dim& bound : bounds) {
      if (bound.is_constant() && bound.value() >= endless_trips) continue;
      const Dim steps = c_.known.larger(bound, 1);
      steps_ = steps_ ? c_.known.smaller(*steps_, steps) : steps;
    }
    return is_counted_ = steps_.has_value();
  }

  void add_output(LoopBuilder& loop, const Expr& output) {
    if (varies_in_shape(output, loop.loop.scope))
      fail<Unsupported>("it collects ", output, ", whose shape may change from step to step");
    loop.add_output(output);
  }

  void finish(LoopBuilder& loop, const std::vector<Value>& inputs, const std::vector<Value>& outputs) {
    std::size_t carry = 0;
    for (std::size_t i = 0; i < carried_.size(); ++i) {
      const Value& after = outputs[i + 1];
      if (carried_[i].role == Role::state) {
        for (const Expr& part : carried_[i].packing->pack(after.tensor, loop.loop.carries[carry].parameter))
          loop.set_next(carry++, part);
      } else if (carried_[i].role == Role::list) {
        if (!after.list || after.list->continues != inputs[i + 2].list->continues)
          fail<Unsupported>("Gyre's loops can only append to a sequence that they carry");
        if (!after.list->blocks.empty()) add_output(loop, concat(after.list->blocks, 0));
      }
    }
    for (std::size_t i = carried_.size() + 1; i < outputs.size(); ++i) add_output(loop, outputs[i].tensor);

    const LoopResults results = loop.finish();
    if (steps_) c_.translator.recurrences.push_back({*steps_});
    const Expr taken = loop.loop.stops() ? results.steps_taken : c_.graph.value_of(*steps_);
    c_.known.note_size(Dim::of(taken));
    std::size_t stack = carry = 0;
    for (std::size_t i = 0; i < carried_.size(); ++i) {
      Value last = carried_[i].initial;
      if (carried_[i].role == Role::state) last = carried_[i].packing->unpack(c_.known, results.finals, carry);
      if (carried_[i].role == Role::counter) last = counted(carried_[i], taken);
      if (carried_[i].role == Role::list && !outputs[i + 1].list->blocks.empty()) {
        const Expr& added = results.stacks[stack++];
        last.list->blocks.push_back(
            reshape(added, joined({added.shape(0) * added.shape(1)}, part_of_shape(added, 2, added.rank()))));
      }
      c_.give(i, last);
    }
    for (std::size_t i = carried_.size(); stack < results.stacks.size(); ++i) c_.give(i, results.stacks[stack++]);
  }

  Call& c_;
  const FileGraph& body_;
  std::optional<Dim> steps_;
  Expr enter_;
  /// Whether `steps_` says all that the condition does.
  bool is_counted_ = false;
  std::vector<Carried> carried_;
};

}  // namespace

Expr loop_op(Call& call) {
  LoopTranslation(call).run();
  return {};
}

}  // namespace gyre::onnx_import
