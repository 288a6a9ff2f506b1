#include "core/signature/float64_fields.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

constexpr const char* details_key = "float64";

/// Of the columns that are far from zero, the farthest.
std::optional<std::size_t> worst_column(const Field& field) {
  const auto distance = [&](std::size_t column) { return std::abs(field.offset[column] / field.scale[column]); };
  std::optional<std::size_t> worst;
  for (std::size_t i = 0; i < std::min(field.offset.size(), field.scale.size()); ++i) {
    if (is_far_from_zero(field.offset[i], field.scale[i]) && (!worst || distance(i) > distance(*worst))) worst = i;
  }
  return worst;
}

}  // namespace

bool is_far_from_zero(double level, double spread) { return std::abs(level) > 4096 * std::abs(spread); }

bool needs_float64(const Field& field) { return worst_column(field).has_value(); }

bool is_float64(const Signature& signature, const std::string& field) {
  const Json* names = signature.details.find(details_key);
  return names != nullptr && std::ranges::count(names->items(), Json(field)) > 0;
}

bool has_float64(const Signature& signature) { return signature.details.find(details_key) != nullptr; }

void set_float64(Signature& signature, const std::string& field) { signature.details[details_key].push_back(field); }

Signature narrowed(Signature signature) {
  if (!has_float64(signature)) return signature;
  Json details = Json::object();
  for (const std::string& key : signature.details.keys()) {
    if (key != details_key) details[key] = signature.details.at(key);
  }
  signature.details = details;
  return signature;
}

std::string float32_losses(const Signature& signature) {
  std::vector<std::string> clauses;
  std::string text;
  for (const std::vector<Field>* fields : {&signature.inputs, &signature.targets}) {
    for (const Field& field : *fields) {
      const std::optional<std::size_t> column = worst_column(field);
      if (!column || is_float64(signature, field.name)) continue;
      const std::string clause =
          float32_loss(column_title(field, *column), field.offset[*column], field.scale[*column]);
      // A forecast's input is also its target.
      if (std::ranges::count(clauses, clause) == 0) text += (text.empty() ? "" : "; ") + clauses.emplace_back(clause);
    }
  }
  return text;
}

std::string float32_loss(const std::string& column, double level, double spread) {
  const double step = std::ldexp(1.0, std::ilogb(level) - (std::numeric_limits<float>::digits - 1));
  // A scaler has 1 for a column that was constant.
  return message(column, spread == 1 ? " lies" : message(" varies by ", spread), " around ", level,
                 ", where float32 has steps of ", step);
}

std::string column_title(const Field& field, std::size_t column) {
  if (column < field.columns.size()) return in_quotes(field.columns[column]);
  return field.width() == 1 ? in_quotes(field.name) : message("column ", column, " of ", in_quotes(field.name));
}

}  // namespace gyre
