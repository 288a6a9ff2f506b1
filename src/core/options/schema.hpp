#pragma once

#include <string>

#include "gyre/core/options.hpp"

namespace gyre {

/// The JSON Schema of the objects that `declare` reads.
Json json_schema(const DeclareOptions& declare);
/// The same as Markdown tables, one for each section and type.
std::string markdown_reference(const DeclareOptions& declare);

}  // namespace gyre
