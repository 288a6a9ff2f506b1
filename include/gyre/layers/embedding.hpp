#pragma once

#include <cstdint>
#include <optional>

#include "gyre/core/neural_variable.hpp"
#include "gyre/core/options.hpp"

namespace gyre {

/// The base of layers that turn labels or tokens into vectors. In a config, the data gives it the number of classes.
class LabelLayer : public Layer {
 public:
  void set_classes(std::int64_t classes) { classes_ = classes; }

  bool causal() const override { return true; }

 protected:
  explicit LabelLayer(const Options& options);

  std::int64_t classes() const;
  /// `x`, which at run time must hold only labels from 0 to `classes()` - 1.
  Expr checked_labels(const Expr& x) const;

 private:
  bool takes_labels() const override { return true; }

  std::optional<std::int64_t> classes_;
};

/// A learned vector for each label. For trained vectors, set the initializer `init::values`.
class Embedding final : public LabelLayer {
 public:
  explicit Embedding(const Options& options);
  Embedding(std::int64_t classes, std::int64_t size) : Embedding(Options{{"classes", classes}, {"size", size}}) {}

 private:
  Expr compute_tensor(const Expr& x) override;

  std::int64_t size_;
  std::optional<std::int64_t> padding_index_;
};

class OneHot final : public LabelLayer {
 public:
  explicit OneHot(const Options& options) : LabelLayer(options) {}
  explicit OneHot(std::int64_t classes) : OneHot(Options{{"classes", classes}}) {}

  bool has_parameters() const override { return false; }

 private:
  Expr compute_tensor(const Expr& x) override;
};

}  // namespace gyre
