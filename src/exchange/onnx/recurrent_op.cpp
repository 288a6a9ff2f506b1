// ONNX's LSTM, GRU and RNN, used only in ways that runtimes agree on.
//
// ONNX Runtime skips the steps past `sequence_lens`, which saves time, but OpenVINO runs them. So padding always comes
// after a row's steps, and no result is read from it.
#include "exchange/onnx/recurrent_op.hpp"

#include <algorithm>

#include "core/graph/op.hpp"
#include "core/ops/support.hpp"

namespace gyre {
namespace {

using Name = OnnxBuilder::Name;

/// Saturates a gate, and still fits in float16.
constexpr float padding_flag = 1e4F;

/// An LSTM's input weights, with a column for a flag that shuts the input and output gates and opens the forget gate.
Tensor with_flag_column(const Tensor& weights) {
  constexpr float by_gate[] = {-1, -1, 1, 0};
  const std::int64_t rows = weights.shape()[1];
  const std::int64_t width = weights.shape()[2];
  std::vector<float> values;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::span<const float> own = weights.values<float>().subspan(row * width, width);
    values.insert(values.end(), own.begin(), own.end());
    values.push_back(by_gate[row / (rows / 4)]);
  }
  return Tensor::of({1, rows, width + 1}, values);
}

Name checked_lengths(OnnxBuilder& onnx, const Expr& lengths, const Dim& steps, const Dim& rows) {
  if (!lengths.defined()) return onnx.add("Expand", {onnx.cast(onnx.size(steps), int32), onnx.sizes({rows})});
  const Name checked = onnx.checked(lengths, steps + 1, "a length");
  return lengths.dtype() == int32 ? checked : onnx.cast(checked, int32);
}

/// Runtimes refuse, or crash on, an empty sequence, batch or row. So the op gets at least one row, and each row at
/// least one step; the results of the empty ones are then put right.
class RecurrentOp {
 public:
  RecurrentOp(OnnxBuilder& onnx, const Loop& loop)
      : onnx_(onnx),
        loop_(loop),
        source_(loop.sequences[0].source),
        steps_(source_.shape(0)),
        rows_(source_.shape(1)),
        spare_step_(one_if_zero(steps_)),
        spare_row_(one_if_zero(rows_)),
        lengths_(checked_lengths(onnx, loop.lengths, steps_, rows_)),
        counts_(onnx.add("Pad", {lengths_, onnx.add("Mul", {onnx.integers({0, 1}), spare_row_})})) {}

  /// With `keeps_cell`, an LSTM's cell state stays as it is through the padding, and its output there is zero.
  void run(StandardCell cell, bool keeps_cell) {
    const Name pads =
        onnx_.add("Concat", {onnx_.integers({0, 0, 0}), spare_step_, spare_row_, onnx_.integers({keeps_cell ? 1 : 0})},
                  {{"axis", 0}});
    Name x = in_running_order(onnx_.add("Pad", {onnx_(source_), pads}));
    if (keeps_cell) {
      cell.input_weights = with_flag_column(cell.input_weights);
      std::vector<float> padding(cell.input_weights.shape()[2]);
      padding.back() = padding_flag;
      x = onnx_.add("Where", {is_active(), x, onnx_.constant(Tensor::of(padding), "padding")});
    }
    OnnxNode node{cell.op, onnx_.fresh_name(cell.op)};
    node.inputs = {x, onnx_.constant(cell.input_weights, "W"), onnx_.constant(cell.state_weights, "R"),
                   onnx_.constant(cell.biases, "B"), onnx_.add("Max", {counts_, onnx_.number(int32, 1)})};
    for (const std::size_t state : cell.states) node.inputs.push_back(first_state(loop_.carries[state].initial));
    if (cell.peepholes.size() > 0) node.inputs.push_back(onnx_.constant(cell.peepholes, "P"));
    node.outputs = {onnx_.fresh_name("sequence")};
    if (keeps_cell) node.outputs.insert(node.outputs.end(), {onnx_.fresh_name("final"), onnx_.fresh_name("final")});
    node.attributes = std::move(cell.attributes);
    outputs_ = node.outputs;
    onnx_.add(std::move(node));
  }

  Name sequence(bool is_cleared) {
    const Name all = in_running_order(onnx_.add("Squeeze", {outputs_[0], onnx_.integers({1})}));
    const Name cleared = is_cleared ? all : onnx_.add("Where", {is_active(), all, onnx_.number(float32, 0)});
    return onnx_.add("Slice", {cleared, onnx_.integers({0, 0}), onnx_.sizes({steps_, rows_}), onnx_.integers({0, 1})});
  }

  /// Each row's output at its own last step.
  Name last_output(const Expr& initial) {
    const Name in_last_step = onnx_.add("Range", {onnx_.size(0 - rows_), onnx_.size(0), onnx_.size(1)});
    const Name ends = onnx_.add("Mul", {onnx_.cast(lengths_, int64), onnx_.size(rows_)});
    const Name all = onnx_.add("Flatten", {outputs_[0]}, {{"axis", 3}});
    return unless_empty(onnx_.add("Gather", {all, onnx_.add("Add", {ends, in_last_step})}), initial);
  }

  Name last_cell(const Expr& initial) {
    return unless_empty(onnx_.slice(onnx_.add("Squeeze", {outputs_[2], onnx_.integers({0})}), 0, 0, rows_), initial);
  }

 private:
  /// As a vector of one.
  Name one_if_zero(const Dim& size) const {
    return onnx_.cast(onnx_.add("Equal", {onnx_.sizes({size}), onnx_.size(0)}), int64);
  }

  Name first_state(const Expr& initial) const {
    if (is_filled_with(initial, 0)) return {};
    const Name pads = onnx_.add("Mul", {onnx_.integers({0, 0, 1, 0}), spare_row_});
    return onnx_.add("Unsqueeze", {onnx_.add("Pad", {onnx_(initial), pads}), onnx_.integers({0})});
  }

  /// Its own inverse. The op's reverse direction would begin in the padding.
  Name in_running_order(const Name& x) const {
    return loop_.reverse ? onnx_.add("ReverseSequence", {x, onnx_.cast(counts_, int64)}) : x;
  }

  /// `[steps, rows, 1]`, with the spare ones.
  const Name& is_active() {
    if (is_active_.empty()) {
      const Name end = onnx_.add("Max", {onnx_.size(steps_), onnx_.size(1)});
      const Name steps = onnx_.cast(onnx_.add("Range", {onnx_.size(0), end, onnx_.size(1)}), int32);
      is_active_ = onnx_.add("Less", {onnx_.add("Unsqueeze", {steps, onnx_.integers({1, 2})}),
                                      onnx_.add("Unsqueeze", {counts_, onnx_.integers({1})})});
    }
    return is_active_;
  }

  Name unless_empty(const Name& last, const Expr& initial) const {
    const Name has_steps = onnx_.add("Unsqueeze", {onnx_.cast(lengths_, boolean), onnx_.integers({1})});
    return onnx_.add("Where",
                     {has_steps, last, is_filled_with(initial, 0) ? onnx_.number(float32, 0) : onnx_(initial)});
  }

  OnnxBuilder& onnx_;
  const Loop& loop_;
  Expr source_;
  Dim steps_;
  Dim rows_;
  Name spare_step_;
  Name spare_row_;
  /// int32 `[rows]`, and the same with the spare row.
  Name lengths_;
  Name counts_;
  Name is_active_;
  std::vector<Name> outputs_;
};

}  // namespace

void translate_recurrent_op(OnnxBuilder& onnx, const Node& node, StandardCell cell,
                            const std::unordered_set<Expr>& used) {
  const Loop& loop = loop_of(node);
  const LoopResults results(node);
  const std::size_t h = cell.states.front();
  const std::size_t c = cell.states.back();
  const bool keeps_cell = c != h && used.contains(results.finals[c]);
  RecurrentOp op(onnx, loop);
  op.run(std::move(cell), keeps_cell);
  if (used.contains(results.finals[h])) onnx.bind(results.finals[h], op.last_output(loop.carries[h].initial));
  if (keeps_cell) onnx.bind(results.finals[c], op.last_cell(loop.carries[c].initial));
  for (const Expr& stack : results.stacks) {
    if (used.contains(stack)) onnx.bind(stack, op.sequence(/*is_cleared=*/keeps_cell));
  }
}

// With no weights, the forget gate halves a cell state of 1, unless its peephole opens it.
Name peepholes_work(OnnxBuilder& onnx) {
  const Name one = onnx.constant(Tensor::full(float32, {1, 1, 1}, 1), "one");
  const Name zeros = onnx.constant(Tensor::zeros(float32, {1, 4, 1}), "zeros");
  const Name peepholes = onnx.constant(Tensor::full(float32, {1, 3}, 9), "peepholes");
  const Name cell = onnx.fresh_name("cell");
  onnx.add({"LSTM",
            onnx.fresh_name("peephole test"),
            {one, zeros, zeros, "", "", one, one, peepholes},
            {onnx.fresh_name("sequence"), onnx.fresh_name("final"), cell},
            {{"hidden_size", 1}}});
  return onnx.add("Greater", {onnx.reshape(cell, {}), onnx.number(float32, 0.75)});
}

}  // namespace gyre
