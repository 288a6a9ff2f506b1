#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/signature.hpp"
#include "io/tokens.hpp"

// Sources and targets between text and tokens, alike for a reader and for a trained model.
namespace gyre {

/// How the texts of one side, "source" or "target", are cut. A signature keeps it in its details.
struct TextRule {
  /// "char" or "word".
  std::string unit;
  /// Characters that are left out.
  std::string removed;

  /// Throws `InputError` if the model's data had no such text.
  static TextRule of(const Signature& signature, const std::string& side);
  void keep_in(Signature& signature, const std::string& side) const;

  std::vector<std::string> tokens_of(std::string_view text) const;
};

/// As `Vocabulary::find`, but a token that is missing is first tried with the letters A to Z in the other case.
std::int32_t find_in_any_case(const Vocabulary& vocabulary, std::string token);

/// An evaluation batch may hold all references of each row under the target's name and this suffix: int32
/// `[batch, references, steps]`, without end tokens, and padded with `Field::missing_label`.
constexpr const char* references_suffix = "_references";
/// In a reference, a token outside the vocabulary. It equals nothing that a model writes.
constexpr std::int32_t unknown_in_reference = -2;

}  // namespace gyre
