#include "data/storage/archive.hpp"

namespace gyre {
namespace {

template <class T>
void transfer_as(Archive& archive, Json& json) {
  T value = archive.reads() ? T() : json.as<T>();
  archive(value);
  if (archive.reads()) json = value;
}

}  // namespace

void transfer(Archive& archive, std::string& text) {
  text.resize(archive.count(text.size()));
  archive.bytes(text.data(), text.size());
}

// Not as text, which has no NaN and only valid UTF-8.
void transfer(Archive& archive, Json& json) {
  Json::Kind kind = json.kind();
  archive(kind);
  if (kind == Json::Kind::boolean) transfer_as<bool>(archive, json);
  if (kind == Json::Kind::integer) transfer_as<std::int64_t>(archive, json);
  if (kind == Json::Kind::real) transfer_as<double>(archive, json);
  if (kind == Json::Kind::string) transfer_as<std::string>(archive, json);
  if (kind != Json::Kind::array && kind != Json::Kind::object) return;
  std::vector<std::string> keys = json.is_object() ? json.keys() : std::vector<std::string>();
  archive(keys);
  if (archive.reads()) {
    json = kind == Json::Kind::array ? Json::array() : Json::object();
    for (std::string& key : keys) json.append(std::move(key), {});
  }
  archive(json.items());
}

void transfer(Archive& archive, Field& field) {
  auto& [name, steps, ragged, shape, labels, columns, offset, scale] = field;
  archive(name, steps, ragged, shape, labels, columns, offset, scale);
}

void transfer(Archive& archive, Signature& signature) {
  auto& [inputs, targets, carry_state, text_unit, details] = signature;
  archive(inputs, targets, carry_state, text_unit, details);
}

}  // namespace gyre
