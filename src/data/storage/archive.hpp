#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "data/storage/large_vector.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// Writes values to a cache, or reads them back, so that one function says how for both.
///
/// A struct has a function `transfer(Archive&, Struct&)`. It names the members by a structured binding, which does not
/// compile if it lacks one. A struct that can be copied as bytes needs none, and may hold no pointer.
class Archive {
 public:
  virtual ~Archive() = default;

  template <class... T>
  void operator()(T&... values) {
    (add(values), ...);
  }

  virtual bool reads() const = 0;
  virtual void bytes(void* start, std::size_t count) = 0;
  virtual void array(LargeBuffer& buffer) = 0;
  /// The number of some items, each of which takes a byte or more.
  virtual std::size_t count(std::size_t present) = 0;

 private:
  template <class T>
  void add(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes(&value, sizeof value);
    } else {
      transfer(*this, value);
    }
  }
};

void transfer(Archive& archive, std::string& text);
void transfer(Archive& archive, Json& json);
void transfer(Archive& archive, Field& field);
void transfer(Archive& archive, Signature& signature);

template <class T>
void transfer(Archive& archive, LargeVector<T>& values) {
  archive.array(values.buffer());
}

template <class T>
void transfer(Archive& archive, std::vector<T>& values) {
  values.resize(archive.count(values.size()));
  for (T& value : values) archive(value);
}

template <class T, std::size_t size>
void transfer(Archive& archive, std::array<T, size>& values) {
  for (T& value : values) archive(value);
}

template <class T>
void transfer(Archive& archive, std::optional<T>& value) {
  bool is_there = value.has_value();
  archive(is_there);
  if (is_there) archive(value ? *value : value.emplace());
}

template <class Key, class T>
void transfer(Archive& archive, std::map<Key, T>& values) {
  std::vector<Key> keys;
  keys.reserve(values.size());
  for (const auto& entry : values) keys.push_back(entry.first);
  archive(keys);
  for (const Key& key : keys) archive(values[key]);
}

}  // namespace gyre
