// The CTC loss (Graves et al., 2006): the negative log-likelihood of a transcript, summed over all of its alignments
// with the steps. The forward algorithm is an ordinary fold over the steps, in logarithms, so it needs no op of its
// own.

#include "gyre/layers/ctc.hpp"

#include <limits>

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"
#include "gyre/core/loops.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {
namespace {

/// The logarithm of a probability of zero. With infinity, differences and gradients would be NaN.
constexpr double log_zero = -1e30;

Expr log_add(const Expr& a, const Expr& b) {
  const Expr shift = stop_gradient(maximum(a, b));
  return shift + log(exp(a - shift) + exp(b - shift));
}

/// Column i of the result is column i - 1 of `x`, which has one column fewer.
Expr after_column_of(double value, const Expr& x) {
  return concat(x.graph().full(x.dtype(), {x.shape(0), 1}, value), x);
}

Expr without_last_column(const Expr& x) { return slice(x, 1, 0, x.shape(1) - 1); }

/// The labels of a batch, with a row for each example.
struct Transcripts {
  Transcripts(const Expr& logits, const Expr& labels, const Expr& label_lengths) {
    if (logits.rank() != 3 || !is_floating(logits.dtype()) || labels.rank() != 2 || !is_integer(labels.dtype())) {
      fail("ctc takes logits [steps, batch, classes] and integer labels [label_steps, batch], not ", logits, " and ",
           labels);
    }
    const Expr rows =
        cast(transpose(require_shape(labels, {labels.shape(0), logits.shape(1)}, "ctc: the labels")), int32);
    lengths = checked_lengths(label_lengths, labels, "ctc: a length of labels");
    const Expr real = logits.graph().iota(int32, rows.shape(1)) < expand_dims(lengths, 1);
    unknown = real && rows < 0;
    classes = 1 + check_index(select(real && !unknown, rows - 1, 0), logits.shape(2) - 1,
                              "ctc: class 0 is the blank, so labels count from 1; a label minus 1");
    repeats = real && classes == without_last_column(after_column_of(0, classes));
  }

  static Expr checked_lengths(const Expr& given, const Expr& sequence, const char* what) {
    if (!is_integer(given.dtype())) fail(what, " must be an integer, not ", given);
    return cast(check_index(require_shape(given, {sequence.shape(1)}, what), sequence.shape(0) + 1, what), int32);
  }

  /// Each label needs a step, and so does the blank between two equal ones.
  Expr fit(const Expr& steps) const {
    return lengths + sum(cast(repeats, int32), {1}) <= steps && sum(cast(unknown, int32), {1}) == 0;
  }

  Expr lengths;
  /// Valid in the padding too.
  Expr classes;
  Expr unknown;
  /// Whether a label equals the one before it.
  Expr repeats;
};

/// The logarithm of the sum over all alignments. Its derivative, which `grad` builds, is the backward recurrence.
Expr log_likelihood(const Expr& logits, const Expr& lengths, const Transcripts& transcripts) {
  Graph& graph = logits.graph();
  const Dim& steps = logits.shape(0);
  const Dim& rows = logits.shape(1);
  const Dim& classes = logits.shape(2);
  const Dim& labels = transcripts.classes.shape(1);
  const Expr real = expand_dims(graph.iota(int32, steps), 1) < lengths;
  const Expr scores = log_softmax(select(expand_dims(real, 2), logits, 0));
  const auto floored = [](const Expr& x) { return select(x < log_zero, log_zero, x); };
  const Expr row_starts = expand_dims(graph.iota(int64, rows), 1) * graph.value_of(classes);
  const Expr of_labels = gather(reshape(scores, {steps, rows * classes}), row_starts + transcripts.classes, 1);

  // The alignments so far that have written i labels: `in_blank[i]` end in a blank, and `in_label[i - 1]` in that
  // label.
  using Pair = std::pair<Expr, Expr>;
  const auto either = [](const Pair& state) { return log_add(state.first, after_column_of(log_zero, state.second)); };
  const auto step = [&](const Pair& state, const Pair& frame) {
    const auto& [in_blank, in_label] = state;
    const Expr written = either(state);
    const Expr entering = select(transcripts.repeats, without_last_column(in_blank), without_last_column(written));
    return Pair{written + frame.first, log_add(in_label, entering) + frame.second};
  };
  const Expr none = graph.full(logits.dtype(), {rows, labels}, log_zero);
  const Pair last =
      foldl(step, Pair{after_column_of(0, none), none}, Pair{floored(slice(scores, 2, 0, 1)), floored(of_labels)},
            {.name = "ctc", .lengths = lengths});
  return sum(select(graph.iota(int32, labels + 1) == expand_dims(transcripts.lengths, 1), either(last), 0), {1});
}

Expr count_labels(const Expr& target) { return sum(cast(target != Field::missing_label, int32), {0}); }

Expr full_lengths(const Expr& sequence) {
  return broadcast_to(cast(sequence.graph().value_of(sequence.shape(0)), int32), {sequence.shape(1)});
}

}  // namespace

Expr ctc_loss(const Expr& logits, const Expr& lengths, const Expr& labels, const Expr& label_lengths) {
  const Transcripts transcripts(logits, labels, label_lengths);
  const Expr steps = Transcripts::checked_lengths(lengths, logits, "ctc: a length of logits");
  const Expr possible = transcripts.fit(steps);
  const Expr loss = -log_likelihood(logits, select(possible, steps, 0), transcripts);
  // Logits of minus infinity can rule out every alignment too.
  return select(!possible || loss > -log_zero / 2, std::numeric_limits<double>::infinity(), loss);
}

LossValue CTC::operator()(const NeuralVariable& output, const Expr& target) const {
  const Expr label_lengths = count_labels(target);
  const Transcripts transcripts(output.train(), target, label_lengths);
  const Expr lengths = output.lengths().defined() ? output.lengths() : full_lengths(output.train());
  const Expr possible = transcripts.fit(cast(lengths, int32));
  const auto summed_loss = [&](const Expr& side) {
    return sum(select(possible, ctc_loss(side, lengths, target, label_lengths), 0));
  };
  const Expr count = sum(cast(possible, int64));
  return {lift(summed_loss, output.with_lengths({})), cast(count, output.dtype()), count};
}

Expr CTC::compute(const Expr& output, const Expr& target) const {
  return ctc_loss(output, full_lengths(output), target, count_labels(target));
}

}  // namespace gyre
