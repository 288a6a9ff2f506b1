#include "core/signature/series_details.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

/// Null unless the signature is a table's, since a plugin's reader may have a key of this name.
const Json* table_detail(const Signature& signature, const char* key) {
  const Json* table = signature.details.find("table");
  return table != nullptr && table->find("habits") != nullptr ? signature.details.find(key) : nullptr;
}

}  // namespace

bool TransformDetails::covers(std::int64_t channel) const { return std::ranges::count(channels, channel) > 0; }

double TransformDetails::apply(double value) const {
  if (empty()) return value;
  return function == "log" ? std::log(value) : std::log1p(value);
}

double TransformDetails::invert(double value) const {
  if (empty()) return value;
  return function == "log" ? std::exp(value) : std::expm1(value);
}

Expr TransformDetails::apply(const Expr& value) const {
  if (empty()) return value;
  return function == "log" ? log(value) : log1p(value);
}

Expr TransformDetails::invert(const Expr& value) const {
  if (empty()) return value;
  return function == "log" ? exp(value) : exp(value) - 1;
}

TransformDetails TransformDetails::read(const Signature& signature) {
  const Json* json = table_detail(signature, "transform");
  if (json == nullptr) return {};
  const Json* function = json->find("function");
  const Json* channels = json->find("channels");
  if (function == nullptr || (*function != Json("log") && *function != Json("log1p")) || channels == nullptr)
    fail<InputError>("the model's signature.details.transform: expected the function log or log1p, and its channels");
  return {function->as_string(), channels->as<std::vector<std::int64_t>>()};
}

void TransformDetails::write(Signature& signature) const {
  if (!empty()) signature.details["transform"] = Json{{"function", function}, {"channels", channels}};
}

SeasonDetails SeasonDetails::read(const Signature& signature) {
  const Json* json = table_detail(signature, "season");
  if (json == nullptr) return {};
  if (!json->is_integer() || json->as_integer() < 1)
    fail<InputError>("the model's signature.details.season: expected a number of rows");
  return {json->as_integer()};
}

void SeasonDetails::write(Signature& signature) const {
  if (rows > 1) signature.details["season"] = rows;
}

}  // namespace gyre
