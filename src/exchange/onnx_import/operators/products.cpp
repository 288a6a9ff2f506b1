#include <algorithm>
#include <cctype>

#include "core/graph/dim_terms.hpp"
#include "core/messages/suggest.hpp"
#include "exchange/onnx_import/operators/operators.hpp"

namespace gyre::onnx_import {
namespace {

Expr gemm_op(Call& c) {
  const Expr a = c.flag("transA") && c[0].rank() > 1 ? transpose(c[0]) : c[0];
  const Expr b = c.weight(1);
  if (b.rank() != 2) fail("its second input must be a matrix, but is ", b);
  const auto scaled = [](const Expr& x, double factor) { return factor == 1 ? x : factor * x; };
  const Expr product = scaled(c.flag("transB") ? linear(a, b) : matmul(a, b), c.real("alpha", 1));
  const double beta = c.real("beta", 1);
  const Expr bias = c.has(2) ? c.weight(2) : Expr();
  return bias.defined() && beta != 0 ? product + scaled(bias, beta) : product;
}

/// A value with a letter for each axis. The axes of an ellipsis have the digits, counted from its end.
struct Lettered {
  Expr value;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != std::string::npos; }

  Shape sizes(const std::string& some) const {
    Shape shape;
    for (const char letter : some) shape.push_back(value.shape(static_cast<int>(letters.find(letter))));
    return shape;
  }

  Expr in_order(const std::string& order) const {
    std::vector<int> axes;
    for (const char letter : order) axes.push_back(static_cast<int>(letters.find(letter)));
    return transpose(value, axes);
  }

  /// Takes the diagonal where a letter repeats, and sums over the letters that are not `needed`.
  void keep(const std::string& needed) {
    for (int axis = value.rank(); axis-- > 0;) {
      const int first = static_cast<int>(letters.find(letters[axis]));
      if (first == axis && needed.find(letters[axis]) != std::string::npos) continue;
      if (first != axis) {
        const Expr count = value.graph().iota(int64, value.shape(axis));
        value = select(along(count, first, value.rank()) == along(count, axis, value.rank()), value, 0);
      }
      value = sum(value, {axis});
      letters.erase(static_cast<std::size_t>(axis), 1);
    }
  }
};

/// `rank` is that of the operand, or for the result that of the longest ellipsis plus its letters.
std::string letters_of(std::string term, std::optional<int> rank, int& longest_ellipsis) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, [](unsigned char letter) { return std::isalpha(letter) != 0; }))
    fail("its equation has the bad term ", in_quotes(term));
  const int covered = dots == std::string::npos ? 0 : rank ? *rank - static_cast<int>(term.size()) : longest_ellipsis;
  for (int back = 0; back < covered; ++back) term.insert(dots, 1, static_cast<char>('0' + back));
  if (rank && std::ssize(term) != *rank) fail("its equation's term ", in_quotes(term), " is for ", *rank, " axes");
  longest_ellipsis = std::max(longest_ellipsis, covered);
  return term;
}

Lettered contracted(Lettered a, Lettered b, const std::string& needed) {
  a.keep(needed + b.letters);
  b.keep(needed + a.letters);
  std::string shared, summed, left, right;
  for (const char letter : a.letters)
    (!b.has(letter) ? left : needed.find(letter) != std::string::npos ? shared : summed) += letter;
  for (const char letter : b.letters) right += a.has(letter) ? "" : std::string(1, letter);
  const Dim inner = element_count(a.sizes(summed));
  const Expr rows =
      reshape(a.in_order(shared + left + summed), joined(a.sizes(shared), {element_count(a.sizes(left)), inner}));
  const Expr checked =
      require_shape(b.in_order(shared + summed + right),
                    joined(joined(b.sizes(shared), a.sizes(summed)), b.sizes(right)), "Einsum: an operand");
  const Expr product =
      matrix_product(rows, reshape(checked, joined(b.sizes(shared), {inner, element_count(b.sizes(right))})));
  const Shape shape = joined(joined(part_of_shape(product, 0, product.rank() - 2), a.sizes(left)), b.sizes(right));
  return {reshape(product, shape), shared + left + right};
}

Expr einsum_op(Call& c) {
  std::string equation = c.required("equation", Attribute::Kind::text).texts[0];
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow);
  if (std::ranges::count(terms, ',') + 1 != std::ssize(c.node.inputs)) fail("its equation is for other inputs");
  std::vector<Lettered> operands;
  int ellipsis = 0;
  std::size_t begin = 0;
  for (const Expr& x : c.all_inputs()) {
    const std::size_t end = terms.find(',', begin);
    operands.push_back({x, letters_of(terms.substr(begin, end - begin), x.rank(), ellipsis)});
    begin = end + 1;
  }
  // Without a result, it has the letters that occur once, in alphabetical order.
  std::string wanted = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(terms, letter) == 1) wanted += letter;
  }
  wanted = letters_of(wanted, std::nullopt, ellipsis);

  std::map<char, std::size_t> last_operand;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (const char letter : operands[i].letters) last_operand[letter] = i;
  }
  Lettered result = operands[0];
  for (std::size_t next = 1; next < operands.size(); ++next) {
    std::string needed = wanted;
    for (const auto& [letter, last] : last_operand) needed += last > next ? std::string(1, letter) : "";
    result = contracted(result, operands[next], needed);
  }
  result.keep(wanted);
  if (!std::ranges::is_permutation(wanted, result.letters))
    fail("its equation's result has other letters than its terms");
  return result.in_order(wanted);
}

}  // namespace

Expr matrix_product(const Expr& a, const Expr& b) {
  if (is_integer(a.dtype())) return cast(matrix_product(cast(a, float64), cast(b, float64)), a.dtype());
  if (b.rank() <= 2) return matmul(a, b);
  if (a.rank() == 1) return squeeze(matrix_product(expand_dims(a, 0), b), -2);
  // One matrix for all leading axes is a plain product, whose weights are packed once.
  if (a.rank() == 2) return transpose(linear(transpose(b), a));
  const Shape leading = common_shape(part_of_shape(a, 0, a.rank() - 2), part_of_shape(b, 0, b.rank() - 2));
  const auto widened = [&](const Expr& x) { return broadcast_to(x, joined(leading, {x.shape(-2), x.shape(-1)})); };
  if (element_count(part_of_shape(b, 0, b.rank() - 2)) == 1)
    return matmul(widened(a), reshape(b, {b.shape(-2), b.shape(-1)}));
  return matmul(widened(a), widened(b));
}

Operators product_operators() {
  return {
      {"Einsum", einsum_op}, {"Gemm", gemm_op}, {"MatMul", [](Call& c) { return matrix_product(c[0], c.weight(1)); }}};
}

}  // namespace gyre::onnx_import
