#include "exchange/c/function.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compile/passes.hpp"
#include "core/graph/dim_terms.hpp"
#include "core/graph/evaluate.hpp"
#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "exchange/c/ops.hpp"
#include "exchange/c/text.hpp"
#include "model/compile_model.hpp"

namespace gyre::c {
namespace {

/// A longer expression is stored, which keeps lines readable and within every compiler's limits.
constexpr std::size_t longest_formula = 200;

class LengthsAsSelects : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (node.op != &op::loop || !loop_of(node).lengths.defined()) return copy(node);
    const ReopenedScope around(node.output().graph(), node.scope);
    return run(without_lengths(node), node.scope);
  }
};

/// Computes the indices that need no input, such as those of a convolution's windows, before the code is written.
class IndicesAsConstants : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::vector<Expr> visit(const Node& node) override {
    const auto is_fixed = [&](const Expr& x) { return fixed_.contains(x.node()); };
    if (node.op == &op::constant || (node.op->evaluate != nullptr && node.scope->parent == nullptr && !can_fail(node) &&
                                     node.sizes.empty() && std::ranges::all_of(node.operands, is_fixed))) {
      fixed_.insert(&node);
    }
    if (node.op != &op::gather || !is_fixed(node.operands[1])) return copy(node);
    const Expr indices = target().constant(evaluate({&node.operands[1], 1}, {})[0]);
    return {apply(op::gather, {(*this)(node.operands[0]), indices}, node.attributes)};
  }

  std::unordered_set<const Node*> fixed_;
};

std::vector<Expr> reads_of(const Node& node) {
  std::vector<Expr> reads = node.operands;
  reads.insert(reads.end(), node.sizes.begin(), node.sizes.end());
  return reads;
}

class GraphWriter {
 public:
  explicit GraphWriter(Code& code) : code_(code) {}

  void bind(const Expr& x, const Value& value) { values_[x] = value; }

  std::vector<Value> write(const std::vector<Expr>& results, const Scope* scope) {
    const std::vector<Node*> nodes = nodes_needed(results, scope);
    std::unordered_map<Expr, int> uses;
    for (const Expr& result : results) ++uses[result];
    for (const Node* node : nodes) {
      for (const Expr& operand : reads_of(*node)) ++uses[operand];
    }
    for (const Node* node : nodes) {
      if (node->op == &op::input || node->op == &op::parameter || node->op == &op::constant) continue;
      name_layer(node->layer);
      if (node->op == &op::loop) {
        write_loop(*node, uses);
      } else {
        std::vector<Value> operands;
        for (const Expr& operand : node->operands) operands.push_back(value_of(operand));
        if (is_size_op(*node)) {
          for (const Dim& size : node->attributes.dims) operands.push_back(size_of(size));
        }
        const Value result = write_op(code_, *node, operands);
        const bool is_kept = uses[node->output()] > 1 || result.formula.size() > longest_formula;
        bind(node->output(), is_kept ? code_.stored(result) : result);
      }
      for (const Expr& operand : reads_of(*node)) {
        const bool is_own = operand.node()->scope == scope && !made_by(operand, op::constant);
        if (--uses[operand] == 0 && is_own) values_.erase(operand);
      }
    }
    std::vector<Value> values;
    for (const Expr& result : results) values.push_back(value_of(result));
    for (const Node* node : nodes) {
      for (const Expr& output : node->outputs()) values_.erase(output);
    }
    return values;
  }

 private:
  Value& value_of(const Expr& x) {
    if (made_by(x, op::constant) && !values_.contains(x)) bind(x, Value::constant(x.node()->attributes.tensor));
    return values_.at(x);
  }

  /// A size may depend on the data if no value has it, as the number of a loop's steps does in a `cond`.
  Value size_of(const Dim& size) {
    if (size.is_constant()) return Value::scalar(int64, message(size.value()));
    std::string pattern = literal(int64, static_cast<double>(DimTerms::constant_of(size)));
    std::vector<Value> atoms;
    for (const DimTerms::Term& term : DimTerms::of(size)) {
      pattern += message(" + ", term.factor, "LL");
      for (const Expr& atom : term.atoms) {
        pattern += " * #";
        atoms.push_back(value_of(atom));
      }
    }
    return Value::combined(int64, {}, '(' + pattern + ')', atoms);
  }

  void name_layer(std::string_view layer) {
    if (layer.empty() || layer == layer_) return;
    layer_ = layer;
    code_.line(message("/* ", plain_word(layer), " */"));
  }

  void write_loop(const Node& node, const std::unordered_map<Expr, int>& uses) {
    const Loop& loop = loop_of(node);
    const LoopResults results(node);
    const Value bound = loop.steps ? code_.stored(size_of(*loop.steps)) : Value();
    const std::string steps = loop.steps ? code_.element(bound) : "";
    for (const Expr& x : loop.invariants) bind(x, code_.stored(value_of(x)));
    std::vector<Value> carries;
    for (const Loop::Carry& carry : loop.carries) carries.push_back(code_.copy(value_of(carry.initial)));
    std::vector<Value> stacks;
    for (const Expr& stack : results.stacks) stacks.push_back(code_.allocate(stack.dtype(), fixed_shape(node, stack)));

    const std::string taken = message("taken", loops_++);
    const std::string index = loop.reverse ? message('(', steps, " - 1 - ", taken, ')') : taken;
    std::string condition = loop.steps ? message(taken, " < ", steps) : "1";
    Value proceed;
    if (loop.stops()) {
      proceed = code_.copy(value_of(loop.enter));
      condition += " && " + code_.element(proceed);
    }
    code_.line(message("int ", taken, " = 0;"));
    if (!loop.steps) code_.line(message("(void)", taken, ';'));
    code_.block(message("for (; ", condition, "; ++", taken, ')'), [&] {
      bind(loop.scope->index, Value::scalar(int64, message("((long long)", index, ')')));
      for (std::size_t i = 0; i < carries.size(); ++i) bind(loop.carries[i].parameter, carries[i]);
      for (const Loop::Sequence& sequence : loop.sequences)
        bind(sequence.parameter, value_of(sequence.source).at(0, index));
      std::vector<Value> next = write(loop.results(), loop.scope);
      for (std::size_t i = 0; i < stacks.size(); ++i) code_.assign(stacks[i].at(0, index), next[carries.size() + i]);
      if (loop.stops()) code_.assign(proceed, next.back());
      // No carry changes until all the next ones are known.
      for (std::size_t i = 0; i < carries.size(); ++i) next[i] = code_.copy(next[i]);
      for (std::size_t i = 0; i < carries.size(); ++i) code_.assign(carries[i], next[i]);
    });
    for (std::size_t i = 0; i < carries.size(); ++i) {
      if (uses.contains(results.finals[i])) bind(results.finals[i], carries[i]);
    }
    for (std::size_t i = 0; i < stacks.size(); ++i) bind(results.stacks[i], stacks[i]);
    bind(results.steps_taken, Value::scalar(int64, message("((long long)", taken, ')')));
  }

  Code& code_;
  std::unordered_map<Expr, Value> values_;
  std::string_view layer_;
  int loops_ = 0;
};

/// The next part of the array `name`, of which `used` floats are taken.
Value next_part(const char* name, std::int64_t& used, const Sizes& shape) {
  Value part = Value::in(std::make_shared<Buffer>(Buffer{name}), shape);
  part.reads[0].offset = used;
  used += part.size();
  return part;
}

Value as_labels(Code& code, const Value& x, std::int64_t count) {
  const Value valid =
      Value::combined(boolean, x.shape, message("(# >= 0 && # < ", count, " && # == (float)(int)#)"), {x, x, x, x});
  code.require(valid);
  return Value::combined(int32, x.shape, "(# ? (int)# : 0)", {valid, x});
}

}  // namespace

FunctionBody write_function(const SavedModel& model, std::int64_t steps, bool with_state, Constants& constants) {
  const FixedModel fixed = fix_sizes(model, steps, with_state);
  const Program program = rewrite_program<IndicesAsConstants>(
      simplify(rewrite_program<LengthsAsSelects>(simplify(extract_program(fixed.inputs, fixed.outputs, {})))));

  FunctionBody body;
  Code code(constants);
  GraphWriter writer(code);
  std::vector<Value> state;
  std::int64_t input_size = 0;
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
    const Expr& input = program.inputs[i];
    const Sizes shape = fixed_shape(*input.node(), input);
    if (i < model.signature.inputs.size()) {
      const Field& field = model.signature.inputs[i];
      const Value part = next_part("input", input_size, body.input_shapes.emplace_back(shape));
      writer.bind(input, field.is_label() ? as_labels(code, part, field.width()) : part);
      continue;
    }
    Buffer member =
        body.state.emplace_back(Buffer{message("part", state.size()), input.dtype(), Value{.shape = shape}.size()});
    member.name.insert(0, "state->");
    writer.bind(input, state.emplace_back(Value::in(std::make_shared<Buffer>(member), shape)));
  }

  // All is read before anything is written, so `output` may be `input`.
  std::vector<Value> results = writer.write(program.results, root_scope(program.graph));
  for (Value& result : results) result = code.in_scratch(result);
  std::vector<Value> destinations;
  std::int64_t output_size = 0;
  for (std::size_t i = 0; i < model.outputs.size(); ++i)
    destinations.push_back(next_part("output", output_size, body.output_shapes.emplace_back(results[i].shape)));
  if (output_size == 0) fail<InputError>("the model gives no output for a window of ", steps, " steps; raise --steps");
  if (code.can_fault()) {
    code.block("if (fault)", [&] {
      for (const Value& destination : destinations)
        code.assign(destination, Value::scalar(float32, "$_not_a_number.real"));
      code.line("return;");
    });
  }
  destinations.insert(destinations.end(), state.begin(), state.end());
  for (std::size_t i = 0; i < destinations.size(); ++i) code.assign(destinations[i], results[i]);
  if (with_state && state.empty()) code.line("(void)state;");
  if (code.text().find("input[") == std::string::npos) code.line("(void)input;");
  body.text = code.text();
  body.scratch_bytes = code.scratch_bytes();
  return body;
}

}  // namespace gyre::c
