#pragma once

#include <string>

#include "data/warn.hpp"

namespace gyre {

/// Makes "\n" of each CR LF, and of each CR that stands alone.
void unify_line_ends(std::string& text);

/// The same for free text with an example on each line. Unless most lines end in CR alone, such a CR is a stray one,
/// and becomes a space, with a warning: as a line end, it would shift all later lines.
void unify_line_ends_of_examples(std::string& text, const std::string& path, const Warn& warn);

}  // namespace gyre
