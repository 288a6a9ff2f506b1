#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gyre/core/expr.hpp"
#include "gyre/core/json.hpp"

namespace gyre {

/// One input or target of a model.
///
/// Numbers are float32 `[steps, batch, shape...]`, in the data's own units. Labels and tokens are int32
/// `[steps, batch, shape...]`, positions in `labels`, and mostly have an empty `shape`. A target that is missing, or is
/// padding, is NaN or `missing_label`. The padding of an input is zero.
struct Field {
  static constexpr std::int32_t missing_label = -1;

  /// "input" or "target" where there is only one. No two fields of a model share a name.
  std::string name{};
  /// The name of the run-time size of its first axis. Empty for one value per example, which has no such axis.
  std::string steps = "steps";
  /// Whether examples differ in length, so that a batch also holds int32 `[batch]` under `lengths_name()`.
  bool ragged = false;
  Sizes shape{};
  /// The classes or the vocabulary. Empty for numbers.
  std::vector<std::string> labels{};
  /// The names along the last axis, if it has any.
  std::vector<std::string> columns{};
  /// The network sees `(value - offset) / scale`. Each has an element per column, or is empty.
  std::vector<double> offset{};
  std::vector<double> scale{};

  bool per_step() const { return !steps.empty(); }
  bool is_label() const { return !labels.empty(); }
  DType dtype() const { return is_label() ? int32 : float32; }
  /// The number of labels, or the size of the last axis.
  std::int64_t width() const;
  /// "lengths" for the axis "steps", else such as "target_steps_lengths". Fields with one axis share their lengths.
  std::string lengths_name() const;

  /// From the data's units to the network's, and back.
  Expr scaled(const Expr& raw) const;
  Expr unscaled(const Expr& value) const;
};

/// What a data set gives a model and asks of it, with all that was fitted on the training split. A model file holds it.
struct Signature {
  std::vector<Field> inputs{};
  std::vector<Field> targets{};
  /// Whether each row of a batch goes on from the same row of the batch before, so that recurrent state is carried.
  bool carry_state = false;
  /// For a language model, "char" or "word": the first input is text cut into these, and the target is the next one.
  std::string text_unit{};
  /// Whatever else the reader must know to read other files as it read these.
  Json details{};

  /// Null if there is none.
  const Field* find(const std::string& name) const;

  /// As in the metadata of model files and exports.
  Json to_json() const;
  static Signature from_json(const Json& json);
};

}  // namespace gyre
