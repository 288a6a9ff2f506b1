// Multiplies a small table before the look-up, and not after it. A batch of text has thousands of characters but only
// dozens of different ones, so a loop that reads their embeddings repeats most of its products:
//
//   gather(E, ids)[t] W                           ->    gather(E W, ids)[t]
//   sum of gather(E, ids)[t]' g[t]                ->    E' S,   where S = scatter_add(0, ids, g)
//   scatter_add(0, ids, g W')                     ->    S W'
//
// The number of rows is not known until the call. So this is done only for a table whose gradient is taken, which
// means a batch; a single step of a stream would lose.
#include <algorithm>

#include "compile/fission.hpp"
#include "compile/passes.hpp"
#include "compile/rows/body_facts.hpp"
#include "compile/rows/loop_rows.hpp"
#include "core/graph/op.hpp"
#include "core/ops/support.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_table_rows = 256;
/// With fewer columns, the product costs less than storing its result and reading it back.
constexpr std::int64_t min_table_columns = 32;

bool is_small_look_up(const Expr& x) {
  if (!made_by(x, op::gather) || x.dtype() != float32 || x.rank() != 3 || x.node()->attributes.ints[0] != 0)
    return false;
  const Shape& table = x.node()->operands[0].shape();
  return table.size() == 2 && table[0].is_constant() && table[1].is_constant() && table[0].value() <= max_table_rows &&
         table[1].value() >= min_table_columns;
}

/// The sum, for each of the table's rows, of the values at the positions that look it up.
Expr sums_by_row(const Expr& ids, const Dim& rows, const Expr& values) {
  return scatter_add(broadcast_to(values.graph().constant(0.0F), {rows, values.shape(-1)}), ids, values);
}

/// An accumulator that sums the outer products of a looked-up vector and another.
struct TableGradient {
  std::size_t carry;
  Loop::Sequence sequence;
  Expr other;
  bool is_table_first;
};

std::vector<TableGradient> table_gradients(const Loop& loop, const BodyFacts& facts) {
  std::vector<TableGradient> found;
  const LoopRows rows(loop, facts, true);
  for (std::size_t i = 0; i < loop.carries.size(); ++i) {
    const std::optional<std::vector<Expr>>& terms = facts.accumulated_terms(i);
    if (!terms || terms->size() != 1 || !facts.is_local(terms->front()) || !made_by(terms->front(), op::outer_sum) ||
        loop.carries[i].per_row)
      continue;
    std::vector<Expr> factors = terms->front().node()->operands;
    // A stack is zero past each row's length, and so needs no mask.
    const auto is_masked = [&](const Expr& x) {
      return rows.is_mask(*x.node()) && is_filled_with(x.node()->operands[2], 0) &&
             x.node()->operands[1].shape() == x.shape();
    };
    if (loop.lengths.defined() && !std::ranges::all_of(factors, is_masked)) continue;
    for (Expr& factor : factors) factor = loop.lengths.defined() ? factor.node()->operands[1] : factor;
    for (const Loop::Sequence& sequence : loop.sequences) {
      const bool is_first = factors[0].is(sequence.parameter);
      const Expr& other = factors[is_first ? 1 : 0];
      if (is_first != factors[1].is(sequence.parameter) && is_small_look_up(sequence.source) && facts.is_local(other) &&
          (sequence.per_row || !loop.lengths.defined()) && !varies_in_shape(other, loop.scope)) {
        found.push_back({i, sequence, other, is_first});
        break;
      }
    }
  }
  return found;
}

bool takes_every_step(const Node& node) {
  return node.op == &op::loop && !loop_of(node).stops() && !loop_of(node).branch;
}

class TableMultiplier : public Rewriter {
 public:
  TableMultiplier(Graph& target, const std::unordered_set<Expr>& look_ups) : Rewriter(target), look_ups_(look_ups) {}

 private:
  std::vector<Expr> visit(const Node& node) override {
    if (node.op == &op::scatter_add) return {scatter_before_products(node)};
    const std::vector<Expr> results = takes_every_step(node) ? without_table_products(node) : std::vector<Expr>();
    return results.empty() ? copy(node) : run(results, node.scope);
  }

  /// The loop's results from a new loop beside it, or none if it has no such products.
  std::vector<Expr> without_table_products(const Node& node) const {
    const Loop& loop = loop_of(node);
    const auto is_chosen = [&](const Loop::Sequence& sequence) { return look_ups_.contains(sequence.source); };
    if (std::ranges::none_of(loop.sequences, is_chosen)) return {};
    Graph& graph = node.output().graph();
    const ReopenedScope around(graph, node.scope);
    const LayerLabel label(graph, node.layer);
    const BodyFacts facts(loop);
    Loop edited = loop;
    for (const Loop::Sequence& sequence : loop.sequences) {
      for (const Node* user : facts.users(sequence.parameter)) {
        if (!is_chosen(sequence) || !facts.is_product(user->output()) || user->operands[1].rank() != 2) continue;
        const std::vector<Expr>& look_up = sequence.source.node()->operands;
        const Expr table = apply(op::matmul, {look_up[0], user->operands[1]}, user->attributes);
        edited.sequences.push_back({gather(table, look_up[1]), user->output(), sequence.per_row});
      }
    }
    const std::vector<TableGradient> gradients = table_gradients(loop, facts);
    if (gradients.empty() && edited.sequences.size() == loop.sequences.size()) return {};

    for (const TableGradient& gradient : gradients)
      edited.carries[gradient.carry].next = loop.carries[gradient.carry].parameter;
    for (const TableGradient& gradient : gradients)
      edited.outputs.push_back({gradient.other, gradient.sequence.per_row});
    const Node& rebuilt = rebuild_loop(graph, edited);
    LoopResults results(rebuilt);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const auto& [carry, sequence, other, is_table_first] = gradients[i];
      const Expr table = sequence.source.node()->operands[0];
      const Expr stack = results.stacks[loop.outputs.size() + i];
      const Expr sums = sums_by_row(sequence.source.node()->operands[1], table.shape(0), stack);
      results.finals[carry] = loop.carries[carry].initial +
                              apply(op::outer_sum, {is_table_first ? table : sums, is_table_first ? sums : table});
      for (std::size_t j = 0; j < loop.outputs.size(); ++j) {
        const auto& [value, per_row] = loop.outputs[j];
        if (facts.is_product(value) && value.node()->operands[0].is(other) && per_row == sequence.per_row)
          results.stacks[j] = apply(op::matmul, {stack, value.node()->operands[1]}, value.node()->attributes);
      }
    }
    std::vector<Expr> all = results.finals;
    all.insert(all.end(), results.stacks.begin(), results.stacks.begin() + std::ssize(loop.outputs));
    all.push_back(results.steps_taken);
    return all;
  }

  Expr scatter_before_products(const Node& node) {
    const auto is_its_gradient = [&](const Expr& look_up) {
      const std::vector<Expr>& from = look_up.node()->operands;
      return from[0].shape() == node.operands[0].shape() && from[1].is(node.operands[1]);
    };
    if (node.attributes.ints[0] != 0 || std::ranges::none_of(look_ups_, is_its_gradient)) return copy(node)[0];
    Expr table = (*this)(node.operands[0]);
    const Expr ids = (*this)(node.operands[1]);
    const Shape whole{ids.shape(0), ids.shape(1), table.shape(1)};
    // The directions of a layer each add a term.
    int sums_left = 3;
    for (std::vector<Expr> terms{(*this)(node.operands[2])}; !terms.empty();) {
      const Expr term = terms.back();
      terms.pop_back();
      const std::vector<Expr>& operands = term.node()->operands;
      const auto is_whole = [&](const Expr& x) { return x.shape() == whole; };
      if (made_by(term, op::add) && std::ranges::all_of(operands, is_whole) && sums_left-- > 0) {
        terms.insert(terms.end(), operands.begin(), operands.end());
      } else if (made_by(term, op::matmul) && is_whole(term) && operands[1].rank() == 2) {
        table = table + apply(op::matmul, {sums_by_row(ids, table.shape(0), operands[0]), operands[1]},
                              term.node()->attributes);
      } else {
        table = scatter_add(table, ids, term);
      }
    }
    return table;
  }

  const std::unordered_set<Expr>& look_ups_;
};

}  // namespace

bool multiply_small_tables(Program& program) {
  std::unordered_set<Expr> look_ups;
  for (const Node* node : nodes_needed(program.results, root_scope(program.graph))) {
    if (!takes_every_step(*node)) continue;
    const Loop& loop = loop_of(*node);
    if (std::ranges::none_of(loop.sequences, is_small_look_up, &Loop::Sequence::source)) continue;
    for (const TableGradient& gradient : table_gradients(loop, BodyFacts(loop)))
      look_ups.insert(gradient.sequence.source);
  }
  if (look_ups.empty()) return false;
  program = rewrite_program<TableMultiplier>(program, look_ups);
  return true;
}

}  // namespace gyre
