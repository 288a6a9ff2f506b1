#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gyre/core/signature.hpp"

// Kinds of `Signature::details`, as those of details.hpp are. Only a table's signature has them.
namespace gyre {

/// What the model applies to the target's columns before their scalers, which are fitted to the result.
struct TransformDetails {
  /// "log", "log1p", or empty for none.
  std::string function{};
  /// The channels of the first input that hold those columns.
  std::vector<std::int64_t> channels{};

  bool empty() const { return function.empty(); }
  /// Whether it applies to this channel of the first input.
  bool covers(std::int64_t channel) const;
  /// The function is defined above this.
  double lower_limit() const { return function == "log" ? 0 : -1; }

  double apply(double value) const;
  double invert(double value) const;
  Expr apply(const Expr& value) const;
  Expr invert(const Expr& value) const;

  static TransformDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

struct SeasonDetails {
  /// The rows in a forecast's season; 1 if it has none, or the model does not say.
  std::int64_t rows = 1;

  static SeasonDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

}  // namespace gyre
