#pragma once

#include <string_view>

namespace gyre::onnx_import {

/// Throws if an ONNX file has too many fields. Parsed, one of two bytes may take hundreds, so this comes first.
void require_few_fields(std::string_view bytes);

}  // namespace gyre::onnx_import
