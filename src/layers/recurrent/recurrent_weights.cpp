#include "layers/recurrent/recurrent_weights.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"
#include "core/messages/message.hpp"
#include "core/neural/seed.hpp"

namespace gyre {
namespace {

class RecurrentWeights {
 public:
  RecurrentWeights(const Initializer& initializer, std::int64_t size, std::unordered_set<Expr> fresh_weights,
                   std::unordered_set<Expr> state)
      : initializer_(initializer),
        size_(size),
        fresh_weights_(std::move(fresh_weights)),
        from_state_(std::move(state)) {}

  void visit(std::span<Node* const> nodes) {
    for (const Node* node : nodes) {
      if (std::ranges::none_of(node->operands, [&](const Expr& x) { return from_state_.contains(x); })) continue;
      if (node->op == &op::matmul) {
        if (fresh_weights_.contains(node->operands[1])) initialize(*node, node->operands[0], 0);
        continue;
      }
      if (node->op == &op::batch_matmul && fresh_weights_.contains(node->operands[1])) {
        // `linear` with weights for each head, which puts the heads of its input first.
        const Expr& input = node->operands[0];
        if (node->attributes.ints[1] != 0 && made_by(input, op::transpose))
          initialize(*node, input.node()->operands[0], 0);
        continue;
      }
      if (node->op == &op::loop) {
        for (const Loop::Carry& carry : loop_of(*node).carries) {
          if (from_state_.contains(carry.initial)) from_state_.insert(carry.parameter);
        }
        visit(loop_of(*node).nodes);
      }
      for (const Expr& output : node->outputs()) from_state_.insert(output);
    }
  }

 private:
  /// `part` is the product's input from the column `first` on.
  void initialize(const Node& product, const Expr& part, std::int64_t first) const {
    if (!from_state_.contains(part)) return;
    if (made_by(part, op::concat) && part.node()->attributes.ints[0] == part.rank() - 1) {
      for (const Expr& inner : part.node()->operands) {
        initialize(product, inner, first);
        first += inner.shape(-1).value();
      }
      return;
    }
    const Variable& weight = product.operands[1].node()->attributes.variable;
    const std::int64_t inputs = product.operands[0].shape(-1).value();
    const std::int64_t heads = product.op == &op::batch_matmul ? product.output().shape(0).value() : 1;
    const std::int64_t of_head = product.output().shape(-1).value();
    const std::int64_t outputs = heads * of_head;
    const std::int64_t width = part.shape(-1).value();
    const Tensor block = gate_by_gate(initializer_, heads * (of_head % size_ == 0 ? of_head / size_ : 1))(
        {outputs, width}, seed_for(part.graph().seed(), message(weight.name(), ':', first)));
    const bool has_row_per_output = product.op == &op::batch_matmul || product.attributes.ints[0] != 0;
    Tensor value = weight.value().cast(float64);
    const std::span<double> elements = value.mutable_values<double>();
    for (std::int64_t output = 0; output < outputs; ++output) {
      for (std::int64_t input = first; input < first + width; ++input) {
        elements[has_row_per_output ? output * inputs + input : input * outputs + output] =
            block.values<double>()[output * width + input - first];
      }
    }
    weight.set(value.cast(weight.value().dtype()));
  }

  const Initializer& initializer_;
  std::int64_t size_;
  std::unordered_set<Expr> fresh_weights_;
  std::unordered_set<Expr> from_state_;
};

}  // namespace

Initializer head_by_head(const Initializer& initializer) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    std::vector<double> all;
    for (std::int64_t head = 0; head < shape[0]; ++head) {
      const Tensor block = initializer({shape.begin() + 1, shape.end()}, seed + static_cast<std::uint64_t>(head));
      const std::vector<double> values = block.to_vector<double>();
      all.insert(all.end(), values.begin(), values.end());
    }
    return Tensor::of(shape, all);
  };
}

Initializer gate_by_gate(const Initializer& initializer, std::int64_t gates) {
  return [=](const Sizes& shape, std::uint64_t seed) {
    return head_by_head(initializer)({gates, shape[0] / gates, shape[1]}, seed).reshaped(shape);
  };
}

void initialize_recurrent_weights(const std::vector<Expr>& results, const std::vector<NeuralVariable>& state,
                                  std::size_t earlier_variables, const Initializer& initializer, std::int64_t size) {
  const Graph& graph = results.at(0).graph();
  const GraphState& all = GraphState::of(graph);
  if (all.dry_run != nullptr) return;
  std::unordered_set<Expr> fresh_weights;
  for (std::size_t i = earlier_variables; i < all.variables.size(); ++i)
    fresh_weights.insert(all.variables[i].stored());
  std::unordered_set<Expr> values;
  for (const NeuralVariable& value : state) values.insert(value.train());
  RecurrentWeights(initializer, size, std::move(fresh_weights), std::move(values))
      .visit(nodes_needed(results, current_scope(graph)));
}

}  // namespace gyre
