#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gyre/core/error.hpp"

namespace gyre {

/// A JSON value. Objects keep their keys in order. Asking for the wrong kind of value throws `InputError`.
class Json {
 public:
  enum class Kind : std::uint8_t { null, boolean, integer, real, string, array, object };
  using Member = std::pair<std::string, Json>;

  static constexpr int max_depth = 64;

  Json();
  Json(std::nullptr_t) : Json() {}
  Json(bool value);
  Json(std::int64_t value);
  template <std::integral T>
  Json(T value) : Json(static_cast<std::int64_t>(value)) {}
  /// NaN and infinities are written as null.
  Json(double value);
  /// Written with the fewest digits that give the same float.
  Json(float value);
  Json(std::string value);
  Json(std::string_view value) : Json(std::string(value)) {}
  Json(const char* value) : Json(std::string(value)) {}
  template <class T>
  Json(const std::vector<T>& values) : Json(array()) {
    for (const T& value : values) push_back(value);
  }
  /// An object: `Json{{"size", 128}, {"reverse", true}}`.
  Json(std::initializer_list<Member> members);

  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(const Json& other);
  Json& operator=(Json&& other) noexcept;
  ~Json();

  static Json array(std::vector<Json> items = {});
  static Json object();

  /// Allows comments. Refuses duplicate keys and nesting past `max_depth`. Errors start with `source`.
  static Json parse(std::string_view text, std::string_view source = "JSON");
  /// On one line.
  std::string dump() const;
  /// Indented, with short values kept on one line.
  std::string pretty() const;

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::null; }
  bool is_bool() const { return kind_ == Kind::boolean; }
  /// Also for a real without a fraction, such as 1e3.
  bool is_integer() const;
  bool is_number() const { return kind_ == Kind::integer || kind_ == Kind::real; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_array() const { return kind_ == Kind::array; }
  bool is_object() const { return kind_ == Kind::object; }

  bool as_bool() const;
  std::int64_t as_integer() const;
  double as_number() const;
  const std::string& as_string() const;

  /// As bool, an integer or floating type, `std::string`, `Json`, or a vector of one of them.
  template <class T>
  T as() const {
    if constexpr (std::same_as<T, Json>) {
      return *this;
    } else if constexpr (std::same_as<T, bool>) {
      return as_bool();
    } else if constexpr (std::integral<T>) {
      return static_cast<T>(as_integer());
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(as_number());
    } else if constexpr (std::same_as<T, std::string>) {
      return as_string();
    } else {
      T values;
      for (const Json& item : items()) values.push_back(item.as<typename T::value_type>());
      return values;
    }
  }

  /// An array's elements, or an object's values.
  const std::vector<Json>& items() const;
  std::vector<Json>& items();
  /// An object's keys, in the order of `items`.
  const std::vector<std::string>& keys() const;
  /// Null if this is no object, or has no such key.
  const Json* find(std::string_view key) const;
  const Json& at(std::string_view key) const;
  /// Adds the key if it is new. Null becomes an object.
  Json& operator[](std::string_view key);
  /// Adds a key that must be new, without a search.
  void append(std::string key, Json value);
  void erase(std::string_view key);
  /// Null becomes an array.
  void push_back(Json item);

  /// The order of keys does not matter, and 1 equals 1.0.
  bool operator==(const Json& other) const;

 private:
  void require(bool condition, std::string_view expected) const;

  Kind kind_ = Kind::null;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::string text_;
  std::vector<std::string> keys_;
  std::vector<Json> items_;
};

}  // namespace gyre
