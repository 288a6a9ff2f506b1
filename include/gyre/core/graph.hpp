#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gyre/core/expr.hpp"

namespace gyre {

struct GraphState;
struct VariableState;

/// The key of the update collection that writes join unless another is given.
inline constexpr const char* default_updates_key = "training";

/// Named state that outlives a call. Copies are handles to the same state. Its value stays usable after its graph is
/// gone.
class Variable {
 public:
  Variable() = default;

  bool defined() const { return state_ != nullptr; }
  const std::string& name() const;

  Tensor value() const;
  /// The new value must have the variable's type and shape.
  void set(const Tensor& value) const;
  /// Back to zeros. Carried state also forgets its size, and takes that of the next call.
  void reset() const;

  /// The value at the start of the call, whatever was assigned since.
  Expr stored() const;
  /// The value after all earlier writes under `key`. An empty key means the enclosing loop's, else the default.
  Expr read(const std::string& key = {}) const;
  operator Expr() const { return read(); }
  /// Files a write in the graph's collection `key`. In a loop's body, the next step sees it.
  void assign(const Expr& value, const std::string& key = {}) const;

  bool is(const Variable& other) const { return state_ == other.state_; }

 private:
  friend struct VariableState;

  std::shared_ptr<VariableState> state_;
};

struct Update {
  Variable variable;
  Expr value;
};

/// New values for variables, which a `Function` applies all at once after each call.
using Updates = std::vector<Update>;

/// Joins two collections. Throws if they give one variable different values, as one would be lost.
Updates merge_updates(const Updates& a, const Updates& b);

/// An axis of an input: a size, or the name of a size that each call decides. Equal names are equal sizes.
class Axis {
 public:
  template <std::integral T>
  Axis(T size) : size_(Dim(static_cast<std::int64_t>(size))) {}
  Axis(Dim size) : size_(std::move(size)) {}
  Axis(const char* name) : size_(std::string(name)) {}
  Axis(std::string name) : size_(std::move(name)) {}

 private:
  friend class Graph;

  std::variant<Dim, std::string> size_;
};

/// Owns nodes, variables and update collections. Build a graph from one thread at a time.
class Graph {
 public:
  /// The seed decides initial weights and random draws.
  explicit Graph(std::uint64_t seed = 0);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  std::uint64_t seed() const;

  Expr input(const std::string& name, DType dtype, const std::vector<Axis>& shape);
  /// The run-time size that inputs call `name`.
  Dim size(const std::string& name);

  Expr constant(const Tensor& value);
  Expr full(DType dtype, const Shape& shape, double value);
  Expr zeros(DType dtype, const Shape& shape) { return full(dtype, shape, 0); }
  /// 0, 1, ..., count - 1.
  Expr iota(DType dtype, const Dim& count);
  /// A size as an int64 scalar.
  Expr value_of(const Dim& size);

  /// Draws from [0, 1), anew at each call and at each step of the loops around it. The last axis but one is the batch.
  Expr uniform(DType dtype, const Shape& shape);
  /// As `uniform`, from the standard normal distribution.
  Expr normal(DType dtype, const Shape& shape);
  /// Two int64s that decide the draws: the number of calls that have drawn so far, which each such call advances, and
  /// the index of this process's first row in the whole batch.
  Variable random_state();

  /// Names are unique in a graph.
  Variable variable(const std::string& name, const Tensor& initial);
  /// A variable whose shape may hold inputs' sizes, such as the batch. It reads as zeros until first written.
  Variable carried_state(const std::string& name, DType dtype, const Shape& shape);
  std::optional<Variable> find_variable(const std::string& name) const;
  /// In order of creation.
  std::vector<Variable> variables() const;

  /// The final writes filed under `key` so far.
  Updates get_updates(const std::string& key = default_updates_key) const;

 private:
  friend struct GraphState;

  std::unique_ptr<GraphState> state_;
};

}  // namespace gyre
