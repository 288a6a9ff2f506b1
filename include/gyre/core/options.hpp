#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/json.hpp"

namespace gyre {

/// The values that an option, or each element of a list, may take.
struct Allowed {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  bool excludes_high = false;
  std::vector<std::string> choices{};
};

inline Allowed at_least(double low) { return {.low = low}; }
inline Allowed above(double low) { return {.low = low, .excludes_low = true}; }
inline Allowed between(double low, double high) { return {.low = low, .high = high}; }
/// From 0 up to, but not including, 1.
inline Allowed fraction() { return {.low = 0, .high = 1, .excludes_high = true}; }
inline Allowed one_of(std::vector<std::string> choices) { return {.choices = std::move(choices)}; }

class Options;

/// Reads every option of an object and does nothing else, as it is also run on an empty object to make the schema.
using DeclareOptions = std::function<void(Options&)>;

/// The values that an object's "type" may take, each with options of its own.
struct TypeFamily {
  struct Type {
    std::string name;
    std::string help;
    DeclareOptions declare;
  };
  /// In the singular, such as "optimizer". One name stands for one family.
  std::string name;
  std::vector<Type> types;
};

/// One object of a config. Reading an option declares it:
///
///     double leak = options.get("leak", 0.1, "The share of the old state that is kept.", between(0, 1));
///
/// Validation, the filled-in config and the schema all come from that line, so read each option whatever the others'
/// values are. An option may be read again. Its type is any that `Json::as` takes; a lone value stands for a list of
/// one, and null for an option left out. Faults throw `InputError` with the file and the JSON path. Copies share their
/// state.
class Options {
 public:
  /// Every option takes its default.
  Options();
  /// `source` and `path` say where the object is from, for errors.
  explicit Options(Json object, std::string source = {}, std::string path = {});
  /// `{{"size", 128}, {"reverse", true}}`
  Options(std::initializer_list<Json::Member> members) : Options(Json(members)) {}

  template <class T>
  T get(std::string_view name, const T& fallback, std::string_view help, const Allowed& allowed = {}) const {
    return read(name, value_type<T>(), Json(fallback), false, help, allowed).template as<T>();
  }
  std::string get(std::string_view name, const char* fallback, std::string_view help,
                  const Allowed& allowed = {}) const {
    return get(name, std::string(fallback), help, allowed);
  }
  /// An option with no default.
  template <class T>
  std::optional<T> optional(std::string_view name, std::string_view help, const Allowed& allowed = {}) const {
    const Json value = read(name, value_type<T>(), {}, false, help, allowed);
    return value.is_null() ? std::nullopt : std::optional<T>(value.template as<T>());
  }
  /// If it is missing, this gives a stand-in and `finish` throws, since the cause may be a misspelt key.
  template <class T>
  T required(std::string_view name, std::string_view help, const Allowed& allowed = {}) const {
    return read(name, value_type<T>(), {}, true, help, allowed).template as<T>();
  }

  /// A nested object, empty if it is left out.
  Options section(std::string_view name, std::string_view help) const;
  /// A list of objects. `declare` is run on each.
  std::vector<Options> sections(std::string_view name, std::string_view help, const DeclareOptions& declare) const;
  /// An object whose "type" is of `family`, or a string that names the type. The type's `declare` is run on it.
  /// With a null `fallback` it may be left out, and the result's `type` is then empty.
  Options typed(std::string_view name, const Json& fallback, std::string_view help, const TypeFamily& family) const;
  Options required_typed(std::string_view name, std::string_view help, const TypeFamily& family) const;
  /// A list of such objects. One that is `required` may not be empty.
  std::vector<Options> typed_list(std::string_view name, std::string_view help, const TypeFamily& family,
                                  bool required = false) const;
  /// Of an object that `typed` gave.
  const std::string& type() const;

  /// Whether the object itself holds `name`.
  bool given(std::string_view name) const;
  /// Records a value that was worked out later, such as a size from the data, for `filled`.
  void fill(std::string_view name, Json value) const;
  /// Such as "lm.json: model[1].size". An empty name stands for the object itself.
  std::string place(std::string_view name = {}) const;
  /// Throws `InputError`, for a fault that `Allowed` cannot express.
  [[noreturn]] void fail(std::string_view name, std::string_view problem) const;

  /// Call it once all options are read, before their values are used. Throws for a key that nothing read, and then for
  /// a required one that is missing, here or in any nested object.
  void finish() const;

  /// The object with every default filled in. Reading it gives the same values.
  Json filled() const;

 private:
  friend struct OptionsState;

  struct ValueType {
    /// Null stands for any value.
    Json::Kind kind = Json::Kind::null;
    bool list = false;
    double low = -std::numeric_limits<double>::infinity();
    double high = std::numeric_limits<double>::infinity();
  };

  template <class T>
  static constexpr ValueType value_type() {
    if constexpr (std::same_as<T, Json>) {
      return {};
    } else if constexpr (std::same_as<T, bool>) {
      return {.kind = Json::Kind::boolean};
    } else if constexpr (std::is_arithmetic_v<T>) {
      return {.kind = std::integral<T> ? Json::Kind::integer : Json::Kind::real,
              .low = static_cast<double>(std::numeric_limits<T>::lowest()),
              .high = static_cast<double>(std::numeric_limits<T>::max())};
    } else if constexpr (std::same_as<T, std::string>) {
      return {.kind = Json::Kind::string};
    } else {
      ValueType type = value_type<typename T::value_type>();
      type.list = true;
      return type;
    }
  }

  Json read(std::string_view name, const ValueType& type, const Json& fallback, bool required, std::string_view help,
            const Allowed& allowed) const;

  std::shared_ptr<struct OptionsState> state_;
};

}  // namespace gyre
