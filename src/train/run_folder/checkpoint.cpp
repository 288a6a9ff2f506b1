#include "train/run_folder/checkpoint.hpp"

#include <zlib.h>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/safetensors.hpp"

namespace gyre {
namespace {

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

struct Digest {
  uLong value = 0;

  void add(std::span<const std::byte> bytes) {
    // Given no bytes, zlib would start anew.
    if (!bytes.empty()) value = crc32_z(value, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }

  void add(const Split& split) {
    for (std::int64_t index = 0; index < split.batches(); ++index) {
      for (const auto& [name, tensor] : split.batch(0, index)) {
        add(std::as_bytes(std::span(tensor.shape())));
        add(tensor.bytes());
      }
    }
  }
};

}  // namespace

void check_weight_names(const std::vector<Variable>& weights) {
  for (const Variable& weight : weights) {
    for (const std::string_view prefix : {carried_prefix, best_prefix, {"optimizer/"}, {"average/"}}) {
      if (!weight.name().starts_with(prefix)) continue;
      fail<InputError>("The weight ", in_quotes(weight.name()), " starts with ", in_quotes(prefix),
                       ", which checkpoints keep for their own tensors. Give its layer another name.");
    }
  }
}

void write_checkpoint(const std::string& path, const Checkpoint& checkpoint) {
  TensorFile file{checkpoint.variables, {}};
  add_with_prefix(file.tensors, carried_prefix, checkpoint.carried);
  add_with_prefix(file.tensors, best_prefix, checkpoint.best);
  file.metadata = {{checkpoint_version_key, std::to_string(format_version)},
                   {"config", checkpoint.config.dump()},
                   {"data", Json(checkpoint.data).dump()},
                   {"state", checkpoint.state.to_json().dump()}};
  write_safetensors(path, file);
}

Checkpoint parse_checkpoint(std::string_view bytes, const std::string& source) {
  TensorFile file = parse_safetensors(bytes, source);
  try {
    if (!file.metadata.contains(checkpoint_version_key))
      throw InputError("it has no " + std::string(checkpoint_version_key));
    if (!file.verified) throw InputError("it has no checksum, so it is damaged or was edited");
    Checkpoint checkpoint{file.json_at("config"), file.json_at("data").as_string(),
                          TrainingState::from_json(file.json_at("state"))};
    checkpoint.carried = take_with_prefix(file.tensors, carried_prefix);
    checkpoint.best = take_with_prefix(file.tensors, best_prefix);
    checkpoint.variables = std::move(file.tensors);
    return checkpoint;
  } catch (const InputError& error) {
    fail<InputError>(source, " is no checkpoint that can be resumed: ", error.what());
  }
}

std::string data_checksum(const Dataset& data) {
  Digest digest;
  for (const std::vector<Field>* fields : {&data.signature.inputs, &data.signature.targets}) {
    for (const Field& field : *fields) {
      for (const std::string& label : field.labels)
        digest.add(std::as_bytes(std::span(label.c_str(), label.size() + 1)));
      // As the network sees them; the last bits of a double may differ from one machine to another.
      for (const std::vector<double>* scaler : {&field.offset, &field.scale})
        digest.add(Tensor::of(*scaler).cast(float32).bytes());
    }
  }
  digest.add(*data.train);
  if (data.valid) digest.add(*data.valid);
  return message(data.train->batches(), '-', digest.value);
}

std::string split_checksum(const Split& split) {
  Digest digest;
  digest.add(split);
  return message(split.batches(), '-', digest.value);
}

}  // namespace gyre
