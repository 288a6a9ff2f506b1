#include "train/run_folder/checkpoint.hpp"

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "data/batch_parts.hpp"
#include "data/row_source.hpp"
#include "io/safetensors.hpp"

namespace gyre {
namespace {

constexpr std::string_view carried_prefix = "carried/";
constexpr std::string_view best_prefix = "best/";
constexpr std::string_view summary_mark = "-s";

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
  std::uint32_t value = 0;
  bool is_summary = false;

  void add(std::span<const std::byte> bytes) { value = checksum_of(bytes, value); }

  void add(const Batch& batch) {
    for (const auto& [name, tensor] : batch) {
      add(std::as_bytes(std::span(tensor.shape())));
      add(tensor.bytes());
    }
  }

  void add(const Split& split, const Signature& signature) {
    const auto* source = dynamic_cast<const RowSource*>(&split);
    if (source == nullptr || source->is_treated_as_small() ||
        !(is_large(split, signature) || may_need_parts(split, signature))) {
      for (std::int64_t index = 0; index < split.batches(); ++index) add(split.batch(0, index));
      return;
    }
    is_summary = true;
    add(Tensor::of<std::int64_t>({source->checksum(), split.examples()}).bytes());
    for (const BatchPart& part : share_of_batch(split, signature, 0, 0).parts) add(part.batch);
  }

  std::string text(const Split& split) const {
    return message(split.batches(), '-', value, is_summary ? summary_mark : "");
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
  digest.add(*data.train, data.signature);
  if (data.valid) digest.add(*data.valid, data.signature);
  return digest.text(*data.train);
}

std::string split_checksum(const Split& split, const Signature& signature) {
  Digest digest;
  digest.add(split, signature);
  return digest.text(split);
}

void follow_checksum(const Split& split, const std::string& earlier) {
  const auto* source = dynamic_cast<const RowSource*>(&split);
  if (source != nullptr && !earlier.empty() && !earlier.ends_with(summary_mark)) source->treat_as_small();
}

}  // namespace gyre
