#pragma once

#include <vector>

#include "gyre/core/expr.hpp"

namespace gyre {

/// A `Dim` as a polynomial in integer scalars of its graph, in a canonical order so that equal sizes compare equal.
struct DimTerms {
  struct Term {
    std::int64_t factor = 1;
    std::vector<Expr> atoms;
  };
  std::vector<Term> terms;

  static std::int64_t constant_of(const Dim& dim) { return dim.constant_; }
  static const std::vector<Term>& of(const Dim& dim);
  static Dim make(std::int64_t constant, std::vector<Term> terms);

  /// The polynomial at `value_of(atom)`, which gives an integer or another `Dim`.
  template <class ValueOf>
  static auto evaluate(const Dim& dim, const ValueOf& value_of) {
    using Value = decltype(value_of(Expr()));
    Value total = dim.constant_;
    if (dim.is_constant()) return total;
    for (const Term& term : dim.terms_->terms) {
      Value product = term.factor;
      for (const Expr& atom : term.atoms) product = product * value_of(atom);
      total = total + product;
    }
    return total;
  }
};

Dim element_count(const Shape& shape);

}  // namespace gyre
