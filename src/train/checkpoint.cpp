#include "train/checkpoint.hpp"

#include <zlib.h>

#include "core/json_size.hpp"
#include "core/message.hpp"
#include "core/safetensors.hpp"

namespace gyre {
namespace {

constexpr int format_version = 1;
constexpr const char* metadata_key = "gyre_checkpoint";
constexpr std::string_view carried_prefix = "carried/";
constexpr std::string_view best_prefix = "best/";

void add_with_prefix(Weights& all, std::string_view prefix, const Weights& part) {
  for (const auto& [name, tensor] : part) all[message(prefix, name)] = tensor;
}

Weights take_with_prefix(Weights& all, std::string_view prefix) {
  Weights part;
  auto entry = all.lower_bound(std::string(prefix));
  for (; entry != all.end() && entry->first.starts_with(prefix); entry = all.erase(entry)) {
    part[entry->first.substr(prefix.size())] = entry->second;
  }
  return part;
}

}  // namespace

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  TensorFile file{checkpoint.variables, {}};
  add_with_prefix(file.tensors, carried_prefix, checkpoint.carried);
  add_with_prefix(file.tensors, best_prefix, checkpoint.best);
  const Json description{{"version", format_version},
                         {"config", checkpoint.config},
                         {"data", checkpoint.data},
                         {"state", checkpoint.state.to_json()}};
  file.metadata[metadata_key] = description.dump();
  write_safetensors(path, file);
}

Checkpoint parse_checkpoint(std::string_view bytes, const std::string& source) {
  TensorFile file = parse_safetensors(bytes, source);
  try {
    if (!file.metadata.contains(metadata_key)) throw InputError("Gyre did not write it");
    const Json description = parse_json_within({}, file.metadata.at(metadata_key), "its description");
    if (description.at("version").as_integer() != format_version) throw InputError("a newer Gyre wrote it");
    Checkpoint checkpoint{description.at("config"), description.at("data").as_string(),
                          RunState::from_json(description.at("state"))};
    checkpoint.carried = take_with_prefix(file.tensors, carried_prefix);
    checkpoint.best = take_with_prefix(file.tensors, best_prefix);
    checkpoint.variables = std::move(file.tensors);
    return checkpoint;
  } catch (const InputError& error) {
    fail<InputError>(source, " is no checkpoint that can be resumed: ", error.what());
  }
}

std::string data_checksum(const Dataset& data) {
  uLong checksum = 0;
  const auto add = [&](std::span<const std::byte> bytes) {
    // Given no bytes, zlib would start anew.
    if (!bytes.empty()) checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  const std::string signature = data.signature.to_json().dump();
  add(std::as_bytes(std::span(signature)));
  for (const auto& split : {data.train, data.valid}) {
    for (std::int64_t index = 0; split && index < split->batches(); ++index) {
      for (const auto& [name, tensor] : split->batch(0, index)) {
        add(std::as_bytes(std::span(tensor.shape())));
        add(tensor.bytes());
      }
    }
  }
  return message(data.train->batches(), '-', checksum);
}

}  // namespace gyre
