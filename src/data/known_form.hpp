#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace gyre {

/// Respells text for a vocabulary that keeps whichever of Unicode's normal forms its training data had.
class KnownForm {
 public:
  /// `labels` must outlive it. `unit` is "char", "word", or empty if a text is one label.
  KnownForm(const std::vector<std::string>& labels, std::string unit);

  /// The text as it is, in form C or in form D: the first of these with the fewest unknown tokens.
  std::string operator()(std::string_view text) const;

 private:
  std::size_t unknown_tokens_in(std::string_view text) const;

  std::unordered_set<std::string_view> labels_;
  std::string unit_;
};

}  // namespace gyre
