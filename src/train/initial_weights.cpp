#include "train/initial_weights.hpp"

#include <algorithm>
#include <filesystem>

#include "core/message.hpp"
#include "core/safetensors.hpp"
#include "model/saved_model.hpp"
#include "train/weights.hpp"

namespace gyre {
namespace {

bool means_the_same(const Signature& before, const Signature& now) {
  const auto same = [&](const Field& field) {
    const Field* old = before.find(field.name);
    return old == nullptr || (old->labels == field.labels && old->offset == field.offset && old->scale == field.scale);
  };
  return std::ranges::all_of(now.inputs, same) && std::ranges::all_of(now.targets, same);
}

Weights read_weights(const std::string& path, const Signature& signature, const Callbacks& callbacks) {
  if (!std::filesystem::is_directory(path)) {
    TensorFile file = read_safetensors(path);
    if (!file.metadata.contains("gyre_model_version")) return std::move(file.tensors);
  }
  const SavedModel model = load_model(path);
  if (!means_the_same(model.signature, signature) && callbacks.on_warning) {
    callbacks.on_warning(path + " was trained with another vocabulary, other labels or other scaling than this data's");
  }
  return values_of(model.weights);
}

/// Leaves each tied weight under its first name alone.
void untie(Weights& weights, const std::vector<Tie>& ties, std::vector<std::string>& faults) {
  for (const Tie& tie : ties) {
    auto alias = weights.extract(tie.alias);
    if (alias.empty()) continue;
    const auto [first, is_new] = weights.emplace(tie.variable.name(), alias.mapped());
    if (!std::ranges::equal(first->second.bytes(), alias.mapped().bytes())) {
      faults.push_back(message("unequal: ", tie.alias, " and ", tie.variable.name(), ", which the model ties"));
    }
  }
}

}  // namespace

void load_initial_weights(const std::string& path, const Network& network, const Signature& signature,
                          const std::string& place, const Callbacks& callbacks) {
  Weights unused = read_weights(path, signature, callbacks);
  std::vector<std::string> faults;
  untie(unused, network.ties, faults);
  for (const Parameter& parameter : network.parameters) {
    const std::string& name = parameter.variable.name();
    const Tensor wanted = parameter.variable.value();
    const auto found = unused.extract(name);
    if (found.empty()) {
      faults.push_back(message("missing: ", name, ' ', wanted.shape()));
    } else if (found.mapped().shape() != wanted.shape()) {
      faults.push_back(
          message("misshapen: ", name, " is ", found.mapped().shape(), " in the file and ", wanted.shape(), " here"));
    } else if (const Tensor value = found.mapped().cast(wanted.dtype()); all_finite(value)) {
      parameter.variable.set(value);
    } else {
      faults.push_back(message("not finite: ", name));
    }
  }
  for (const auto& [name, tensor] : unused) {
    // PyTorch's batch norm saves this count, which a fixed momentum does not use.
    if (!name.ends_with(".num_batches_tracked")) faults.push_back(message("unused: ", name, ' ', tensor.shape()));
  }
  if (faults.empty()) return;
  std::string list;
  for (const std::string& fault : faults) list += "\n  " + fault;
  fail<InputError>(place, ": ", path, " does not fit the model. Give the layers the file's names and sizes.", list);
}

}  // namespace gyre
