#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gyre/core/tensor.hpp"

// Numbers and users' text as C source. In all generated code, '$' stands for the stem of the file's name.
namespace gyre::c {

std::string_view type_name(DType dtype);
/// Of `type_name`, which has no type of one byte.
std::int64_t bytes_of(DType dtype);

/// Each element, exactly.
std::vector<std::string> literals(const Tensor& tensor);
std::string literal(DType dtype, double value);
/// In ASCII, whatever the text holds.
std::string string_literal(std::string_view text);
/// Only letters, digits and underscores, so it is safe in a name and in a comment.
std::string plain_word(std::string_view text);

/// `{a, b, c}`, with `line_break` wherever a line is full.
std::string braced(const std::vector<std::string>& items, std::string_view line_break = "\n    ");
std::string replaced(std::string_view text, char mark, std::string_view replacement);

}  // namespace gyre::c
