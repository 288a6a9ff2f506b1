#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/messages/utf8.hpp"

namespace gyre {

/// With words, the token for a line end.
constexpr std::string_view end_of_line_token = "<eos>";
/// Stands for any token outside a vocabulary that has it.
constexpr std::string_view unknown_token = "<unk>";
/// The first label of a target that holds transcripts.
constexpr std::string_view blank_token = "<blank>";

/// Cuts UTF-8 text into code points (`unit` "char"), or into words between white space ("word").
void for_each_token(std::string_view text, const std::string& unit, const std::function<void(std::string_view)>& take);

/// Finds tokens' positions in a list of labels, which must outlive it.
class Vocabulary {
 public:
  explicit Vocabulary(const std::vector<std::string>& labels);

  /// For a token that is not in the list, the position of `unknown_token`, or else -1.
  std::int32_t find(std::string_view token) const;
  /// Throws `InputError`, starting with `location`, for a token that has no position.
  std::vector<std::int32_t> encode(std::string_view text, const std::string& unit, const std::string& location) const;

 private:
  std::unordered_map<std::string_view, std::int32_t> positions_;
};

}  // namespace gyre
