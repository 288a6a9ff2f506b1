#include "train/jobs/initial_weights.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "io/json_size.hpp"
#include "io/safetensors.hpp"
#include "model/file/saved_model.hpp"
#include "numpy/numpy.hpp"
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

/// The types of a file's tensors that Gyre has no type for, by name.
using OtherTypes = std::map<std::string, std::string>;

Weights read_weights(const std::string& path, const Signature& signature, const Callbacks& callbacks,
                     OtherTypes& other_types) {
  const auto compare = [&](const Signature& before) {
    if (means_the_same(before, signature) || !callbacks.on_warning) return;
    callbacks.on_warning(path + " was trained with another vocabulary, other labels or other scaling than this data's");
  };
  if (!std::filesystem::is_directory(path)) {
    std::string extension = std::filesystem::path(path).extension().string();
    for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (extension == ".npz") return read_npz(path);
    if (extension == ".pt" || extension == ".pth") {
      fail<InputError>(path,
                       ": PyTorch's own files can hold code, so Gyre does not read them; save the weights with "
                       "safetensors.torch.save_file(model.state_dict(), path)");
    }
    TensorFile file = read_safetensors(path, other_types);
    if (!file.metadata.contains(model_version_key)) {
      const bool is_our_export = file.metadata.contains("tied") && file.metadata.contains("signature");
      if (is_our_export) compare(Signature::from_json(parse_json_within({}, file.metadata["signature"], path)));
      return std::move(file.tensors);
    }
  }
  const SavedModel model = load_model(path);
  compare(model.signature);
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

std::string_view without_last_dot(std::string_view name) {
  return name.substr(0, name.size() - (name.ends_with('.') ? 1 : 0));
}

/// Whether `start` is all of `name`, or whole parts at its beginning.
bool starts_name(std::string_view start, std::string_view name) {
  return start.empty() || name == start || (name.starts_with(start) && name[start.size()] == '.');
}

/// For each tensor, the longest key that fits is replaced.
Weights renamed(const Weights& weights, const InitialWeights& init) {
  if (init.renames.is_null()) return weights;
  Weights result;
  std::set<std::string> unused(init.renames.keys().begin(), init.renames.keys().end());
  std::string names;
  for (const auto& [name, value] : weights) {
    const std::string* key = nullptr;
    for (const std::string& other : init.renames.keys()) {
      if (starts_name(without_last_dot(other), name) && (key == nullptr || other.size() > key->size())) key = &other;
    }
    std::string fresh = name;
    if (key != nullptr) {
      unused.erase(*key);
      const std::string_view start = without_last_dot(init.renames.at(*key).as_string());
      std::string rest = name.substr(without_last_dot(*key).size());
      if (rest.starts_with('.')) rest.erase(0, 1);
      fresh = message(start, start.empty() || rest.empty() ? "" : ".", rest);
    }
    if (!result.emplace(fresh, value).second) {
      init.section.fail("init_rename", message("two tensors would be named ", in_quotes(fresh)));
    }
    names += "\n  " + name;
  }
  if (!unused.empty()) {
    init.section.fail("init_rename", message(in_quotes(*unused.begin()), " renames no tensor. The file has:", names));
  }
  return result;
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// Whether `name` is a bias that the file leaves out beside a weight that it has, as PyTorch does with `bias=False`.
bool is_bias_of_loaded_weight(const std::string& name, const std::set<std::string>& loaded,
                              const OtherTypes& other_types) {
  constexpr std::string_view bias = "bias";
  const std::string_view own = last_part(name);
  const auto may_be_it = [&](const auto& other) { return last_part(other.first) == own; };
  return own.starts_with(bias) && std::ranges::none_of(other_types, may_be_it) &&
         loaded.contains(std::string(name).replace(name.size() - own.size(), bias.size(), "weight"));
}

std::string as_list(const std::vector<std::string>& lines) {
  std::string list;
  for (const std::string& line : lines) list += "\n  " + line;
  return list;
}

}  // namespace

InitialWeights::InitialWeights(const Options& train)
    : section(train),
      file(train.optional<std::string>(
          "init", "A safetensors file, an npz file or a run folder with the weights to start from.")),
      renames(train
                  .optional<Json>("init_rename",
                                  R"(The starts of names in that file, each with what it is here: {"fc": "head"}.)")
                  .value_or(Json())),
      partial(train.get("init_partial", false, "Loads the tensors that fit, and only warns of the others.")) {}

void InitialWeights::check() const {
  if (!file && (partial || !renames.is_null())) {
    section.fail(partial ? "init_partial" : "init_rename",
                 R"(there is no "init" for it to act on; give one, or leave this out)");
  }
  if (!renames.is_null() && (!renames.is_object() || !std::ranges::all_of(renames.items(), &Json::is_string))) {
    section.fail("init_rename", R"(give an object from names in the file to names here, such as {"fc": "head"})");
  }
}

void InitialWeights::load(const std::string& path, const Network& network, const Signature& signature,
                          const Callbacks& callbacks) const {
  OtherTypes other_types;
  Weights unused = renamed(read_weights(path, signature, callbacks, other_types), *this);
  std::vector<std::string> damage;
  std::vector<std::string> misfits;
  untie(unused, network.ties, damage);
  std::set<std::string> loaded;
  std::vector<Variable> missing;
  for (const Parameter& parameter : network.parameters) {
    const std::string& name = parameter.variable.name();
    const Tensor wanted = parameter.variable.value();
    const auto found = unused.extract(name);
    if (found.empty()) {
      missing.push_back(parameter.variable);
    } else if (found.mapped().shape() != wanted.shape()) {
      misfits.push_back(
          message("misshapen: ", name, " is ", found.mapped().shape(), " in the file and ", wanted.shape(), " here"));
    } else if (const Tensor value = found.mapped().cast(wanted.dtype()); all_finite(value)) {
      parameter.variable.set(value);
      loaded.insert(name);
    } else {
      damage.push_back(message("not finite: ", name));
    }
  }
  // These are told of, but do not stop the run.
  std::vector<std::string> notes;
  for (const Variable& variable : missing) {
    const Tensor start = variable.value();
    if (is_bias_of_loaded_weight(variable.name(), loaded, other_types)) {
      variable.set(Tensor::zeros(start.dtype(), start.shape()));
      notes.push_back(message("zeros: ", variable.name(),
                              R"(, since the file has the weight without it; "bias": false )",
                              "leaves it out of a layer that has this option"));
    } else {
      misfits.push_back(message("missing: ", variable.name(), ' ', start.shape()));
    }
  }
  for (const auto& [name, tensor] : unused) {
    // PyTorch's batch norm saves this count, which a fixed momentum does not use.
    if (name.ends_with(".num_batches_tracked")) continue;
    // A mask or a counter cannot be a weight that the model lacks.
    (is_floating(tensor.dtype()) ? misfits : notes).push_back(message("unused: ", name, ' ', tensor.shape()));
  }
  for (const auto& [name, type] : other_types)
    notes.push_back(
        message("not read: ", name, " has the type ", in_quotes(type), "; if it is a weight, save it as float32"));
  if (!damage.empty() || (!misfits.empty() && (!partial || loaded.empty()))) {
    const char* remedy = misfits.empty() ? "" : " Give the layers the file's sizes, and its names or \"init_rename\".";
    const char* or_else = damage.empty() && !loaded.empty() ? " To load only what fits, set \"init_partial\"." : "";
    section.fail("init", message(path, " does not fit the model.", remedy, or_else, as_list(damage), as_list(misfits),
                                 as_list(notes)));
  }
  if (callbacks.on_warning && !(misfits.empty() && notes.empty())) {
    callbacks.on_warning(message("loaded ", loaded.size(), " of the model's ", network.parameters.size(),
                                 " tensors from ", path, as_list(misfits), as_list(notes)));
  }
}

}  // namespace gyre
