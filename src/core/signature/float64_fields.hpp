#pragma once

#include <string>

#include "gyre/core/signature.hpp"

// A column such as 1e9 + sin(t) loses its variation in float32. The commands hold a field with such a column as
// float64, and narrow it once it is centred. The signature's details list those fields. The C++ API and exports have
// none.
namespace gyre {

/// Whether float32's steps at `level` are coarser than about 1/4000 of `spread`.
bool is_far_from_zero(double level, double spread);
/// Whether its scaler shows a column that is.
bool needs_float64(const Field& field);

bool is_float64(const Signature& signature, const std::string& field);
bool has_float64(const Signature& signature);
void set_float64(Signature& signature, const std::string& field);
/// With every field of numbers as float32.
Signature narrowed(Signature signature);

/// For each field that needs float64 and is not held so, a clause about its worst column. Empty if there is none.
std::string float32_losses(const Signature& signature);
/// Such a clause.
std::string float32_loss(const std::string& column, double level, double spread);
/// In quotes, for a message.
std::string column_title(const Field& field, std::size_t column);

}  // namespace gyre
