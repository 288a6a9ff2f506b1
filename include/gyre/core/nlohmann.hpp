#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "gyre/core/json.hpp"

// Lets `nlohmann::json` and `ordered_json` stand wherever a `gyre::Json` is taken, and the other way round:
//
//     gyre::GRU layer(gyre::Options(settings, "settings.json"));
//     nlohmann::json config = model.config();
//
// gyre.hpp leaves this header out, as nlohmann/json is slow to compile.
namespace gyre::detail {

template <class Nlohmann>
Json from_nlohmann(const Nlohmann& value, int depth) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.template get<bool>();
  if (value.is_string()) return value.template get<std::string>();
  if (value.is_number()) {
    // As in `Json::parse`, an integer too large for int64 becomes a real.
    const bool too_large =
        value.is_number_unsigned() && !std::in_range<std::int64_t>(value.template get<std::uint64_t>());
    if (value.is_number_float() || too_large) return value.template get<double>();
    return value.template get<std::int64_t>();
  }
  if (value.is_binary()) throw InputError("nlohmann::json: JSON has no binary values; give a list or a string");
  if (value.is_discarded()) throw InputError("nlohmann::json: the value is that of a parse that failed");
  if (depth == Json::max_depth) {
    throw InputError("nlohmann::json: nested more than " + std::to_string(Json::max_depth) + " levels deep");
  }
  Json result = value.is_array() ? Json::array() : Json::object();
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (value.is_array()) {
      result.push_back(from_nlohmann(*item, depth + 1));
    } else {
      result.append(item.key(), from_nlohmann(*item, depth + 1));
    }
  }
  return result;
}

template <class Nlohmann>
Nlohmann to_nlohmann(const Json& value) {
  if (value.is_null()) return nullptr;
  if (value.is_bool()) return value.as_bool();
  if (value.is_string()) return value.as_string();
  if (value.kind() == Json::Kind::integer) return value.as_integer();
  if (value.is_number()) return value.as_number();
  Nlohmann result = value.is_array() ? Nlohmann::array() : Nlohmann::object();
  for (std::size_t i = 0; i < value.items().size(); ++i) {
    if (value.is_array()) {
      result.push_back(to_nlohmann<Nlohmann>(value.items()[i]));
    } else {
      result[value.keys()[i]] = to_nlohmann<Nlohmann>(value.items()[i]);
    }
  }
  return result;
}

}  // namespace gyre::detail

template <>
struct nlohmann::adl_serializer<gyre::Json> {
  template <class Nlohmann>
  static gyre::Json from_json(const Nlohmann& value) {
    return gyre::detail::from_nlohmann(value, 0);
  }
  template <class Nlohmann>
  static void from_json(const Nlohmann& value, gyre::Json& result) {
    result = gyre::detail::from_nlohmann(value, 0);
  }
  template <class Nlohmann>
  static void to_json(Nlohmann& result, const gyre::Json& value) {
    result = gyre::detail::to_nlohmann<Nlohmann>(value);
  }
};

// nlohmann/json would also convert to any pair or list of pairs, and `Options(json)` or `Options{json}` would then
// reach the constructor that takes a list of members. Empty serializers rule that out.
template <>
struct nlohmann::adl_serializer<gyre::Json::Member> {};
template <>
struct nlohmann::adl_serializer<std::initializer_list<gyre::Json::Member>> {};
