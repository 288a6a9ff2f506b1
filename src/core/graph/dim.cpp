#include <algorithm>

#include "core/graph/dim_terms.hpp"
#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/graph/tensor_storage.hpp"

namespace gyre {
namespace {

using Term = DimTerms::Term;

constexpr std::size_t max_terms = 256;
constexpr std::size_t max_degree = 32;

bool atom_before(const Expr& a, const Expr& b) {
  return std::pair(a.node()->id, a.output()) < std::pair(b.node()->id, b.output());
}

bool same_atoms(const Term& a, const Term& b) {
  return std::equal(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(), std::equal_to<Expr>());
}

std::int64_t checked_sum(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) fail("a size is too large");
  return a;
}

std::int64_t checked_product(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) fail("a size is too large");
  return a;
}

/// With the constant as a term of no atoms.
std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms = DimTerms::of(dim);
  if (DimTerms::constant_of(dim) != 0) terms.push_back({DimTerms::constant_of(dim), {}});
  return terms;
}

/// Whether it is plain from the polynomial alone, given that no size is negative.
bool never_negative(const Dim& dim) {
  return std::ranges::all_of(all_terms(dim), [](const Term& term) { return term.factor > 0; });
}

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  const std::vector<Term> divisor = all_terms(b);
  if (divisor.size() != 1) return std::nullopt;
  std::vector<Term> terms = all_terms(a);
  for (Term& term : terms) {
    if (term.factor % divisor[0].factor != 0) return std::nullopt;
    term.factor /= divisor[0].factor;
    for (const Expr& atom : divisor[0].atoms) {
      const auto found = std::ranges::find_if(term.atoms, [&](const Expr& other) { return other.is(atom); });
      if (found == term.atoms.end()) return std::nullopt;
      term.atoms.erase(found);
    }
  }
  return DimTerms::make(0, std::move(terms));
}

Dim derived_size(const Op& op, const Dim& a, const Dim& b) {
  std::vector<Expr> atoms;
  collect_atoms(a, atoms);
  collect_atoms(b, atoms);
  GraphState& graph = *atoms[0].node()->graph;
  for (const Expr& known : graph.derived_sizes) {
    if (made_by(known, op) && known.node()->attributes.dims == Shape{a, b}) return Dim::of(known);
  }
  // In the outermost scope that can compute it, so that a body's outputs may have this size.
  const Scope* scope = atoms[0].node()->scope;
  for (const Expr& atom : atoms) scope = atom.node()->scope->depth > scope->depth ? atom.node()->scope : scope;
  const ReopenedScope reopened(*graph.owner, scope);
  graph.derived_sizes.push_back(make_node(*graph.owner, op, {}, {.dims = {a, b}}).output());
  return Dim::of(graph.derived_sizes.back());
}

std::string atom_name(const Expr& atom) {
  const Node& node = *atom.node();
  if (node.op == &op::symbol) return node.attributes.text;
  return message(node.op == &op::loop ? "steps%" : "size%", node.id);
}

}  // namespace

const std::vector<Term>& DimTerms::of(const Dim& dim) {
  static const std::vector<Term> none;
  return dim.is_constant() ? none : dim.terms_->terms;
}

Dim DimTerms::make(std::int64_t constant, std::vector<Term> terms) {
  for (Term& term : terms) {
    if (term.atoms.size() > max_degree) fail("a size is a product of more than ", max_degree, " others");
    std::sort(term.atoms.begin(), term.atoms.end(), atom_before);
  }
  std::sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) {
    return std::lexicographical_compare(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(), atom_before);
  });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.atoms.empty()) {
      constant = checked_sum(constant, term.factor);
    } else if (!merged.empty() && same_atoms(merged.back(), term)) {
      merged.back().factor = checked_sum(merged.back().factor, term.factor);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.factor == 0; });
  if (merged.size() > max_terms) fail("a size is a sum of more than ", max_terms, " others");
  Dim result(constant);
  if (!merged.empty()) result.terms_ = std::make_shared<const DimTerms>(DimTerms{std::move(merged)});
  return result;
}

Dim Dim::of(const Expr& scalar) {
  if (!is_integer(scalar.dtype()) || scalar.rank() != 0 || type_of(scalar).array) {
    fail("a size must be an integer scalar, but this is ", scalar);
  }
  if (made_by(scalar, op::constant)) return integer_at(scalar.node()->attributes.tensor);
  if (made_by(scalar, op::size_value)) return scalar.node()->attributes.dims[0];
  return DimTerms::make(0, {{1, {scalar}}});
}

std::int64_t Dim::value() const {
  if (!is_constant()) fail("the size '", *this, "' is known only at run time, but a constant is needed here");
  return constant_;
}

Dim operator+(const Dim& a, const Dim& b) {
  std::vector<Term> terms = DimTerms::of(a);
  terms.insert(terms.end(), DimTerms::of(b).begin(), DimTerms::of(b).end());
  return DimTerms::make(checked_sum(a.constant_, b.constant_), std::move(terms));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_product(a.constant_, b.constant_);
  std::vector<Term> terms;
  for (const Term& left : all_terms(a)) {
    for (Term right : all_terms(b)) {
      right.factor = checked_product(right.factor, left.factor);
      right.atoms.insert(right.atoms.end(), left.atoms.begin(), left.atoms.end());
      terms.push_back(std::move(right));
    }
  }
  return DimTerms::make(0, std::move(terms));
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b.is_constant() && b.constant_ <= 0) fail("a size cannot be divided by ", b);
  if (a.is_constant() && b.is_constant()) return a.constant_ / b.constant_ - (a.constant_ % b.constant_ < 0 ? 1 : 0);
  if (const std::optional<Dim> quotient = exact_quotient(a, b)) return *quotient;
  return derived_size(op::size_floor_divide, a, b);
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  return a.terms_ == b.terms_ || std::ranges::equal(DimTerms::of(a), DimTerms::of(b), [](const Term& x, const Term& y) {
           return x.factor == y.factor && same_atoms(x, y);
         });
}

Dim maximum(const Dim& a, const Dim& b) {
  std::vector<Expr> atoms;
  collect_atoms(a - b, atoms);
  // A quotient or a minimum may be negative on its way to becoming a size; an input's size never is.
  if (std::ranges::all_of(atoms, [](const Expr& atom) { return made_by(atom, op::symbol); })) {
    if (never_negative(a - b)) return a;
    if (never_negative(b - a)) return b;
  }
  return derived_size(op::size_larger, a, b);
}

Dim minimum(const Dim& a, const Dim& b) {
  if (const Dim difference = a - b; difference.is_constant()) return difference.value() < 0 ? a : b;
  return derived_size(op::size_smaller, a, b);
}

void collect_atoms(const Dim& dim, std::vector<Expr>& atoms) {
  for (const Term& term : DimTerms::of(dim)) {
    for (const Expr& atom : term.atoms) {
      if (std::ranges::none_of(atoms, [&](const Expr& known) { return known.is(atom); })) atoms.push_back(atom);
    }
  }
}

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& dim : shape) count = count * dim;
  return count;
}

std::string to_string(const Dim& dim) {
  std::string text;
  for (const Term& term : all_terms(dim)) {
    text += term.factor < 0 ? "-" : text.empty() ? "" : "+";
    const std::string factor = std::to_string(term.factor).substr(term.factor < 0 ? 1 : 0);
    std::string product = factor != "1" || term.atoms.empty() ? factor : "";
    for (const Expr& atom : term.atoms) product += (product.empty() ? "" : "*") + atom_name(atom);
    text += product;
  }
  return text.empty() ? "0" : text;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim& dim : shape) text += (text.empty() ? "" : ", ") + to_string(dim);
  return message("[", text, "]");
}

}  // namespace gyre
