#include "layers/network/layer_options.hpp"

#include <algorithm>

#include "gyre/layers/initializers.hpp"
#include "layers/network/layer_traits.hpp"

namespace gyre {
namespace {

constexpr const char* shared_type = "shared";

/// The built-in "shared" makes no layer, so the registry has one only from a plugin.
bool replaces_shared(const TypeFamily& layers) {
  return std::ranges::count(layers.types, shared_type, &TypeFamily::Type::name) > 0;
}

void check_name(const Options& options, const std::string& name) {
  const auto is_refused = [](char c) { return c == '.' || static_cast<unsigned char>(c) < ' '; };
  if (name.empty() || std::ranges::any_of(name, is_refused)) {
    options.fail("name", "a name may not be empty, or hold dots or control characters");
  }
  if (name == "input") options.fail("name", "\"input\" is the model's input; choose another name");
}

}  // namespace

InitializerOptions::InitializerOptions(const Options& options, const Registry& registry, bool recurrent) {
  initializers_.weights = read(options, registry, "initializer", "How weights start; by default, as in PyTorch.");
  initializers_.biases = read(options, registry, "bias_initializer", "How biases start; by default, as in PyTorch.");
  if (!recurrent) return;
  initializers_.recurrent_weights =
      read(options, registry, "recurrent_initializer", "How a cell's weights that meet its state start, gate by gate.");
}

Initializer InitializerOptions::read(const Options& options, const Registry& registry, const char* name,
                                     const char* help) {
  const Options own = options.typed(name, {}, help, registry.family<InitializerType>());
  if (own.type().empty()) return {};
  const std::shared_ptr<const InitializerType> initializer = registry.make<InitializerType>(own);
  const std::shared_ptr<bool> used = given_.emplace_back(Given{own, std::make_shared<bool>()}).used;
  return [initializer, used](const Sizes& shape, std::uint64_t seed) {
    *used = true;
    return (*initializer)(shape, seed);
  };
}

Initializers InitializerOptions::over(const Initializers& outer) const {
  const auto nearest = [&](Initializer Initializers::* role) {
    return initializers_.*role ? initializers_.*role : outer.*role;
  };
  return {nearest(&Initializers::weights), nearest(&Initializers::biases), nearest(&Initializers::recurrent_weights)};
}

void InitializerOptions::require_used() const {
  for (const Given& given : given_) {
    if (!*given.used) given.options.fail({}, "there is no parameter that this would start; leave it out");
  }
}

LayerEntry::LayerEntry(const Options& of, const std::string& type, const Registry& registry)
    : options(of),
      name(of.optional<std::string>("name", "Starts its weights' names; by default, its type.")),
      inputs(of.optional<std::vector<std::string>>(
          "inputs", "Earlier layers or the model's inputs; by default, the layer before.")) {
  if (name) check_name(options, *name);
  if (inputs && inputs->empty()) options.fail("inputs", "name at least one, or leave it out");
  if (type == shared_type && !replaces_shared(registry.family<Layer>())) {
    shared = options.required<std::string>("layer", "The name of an earlier layer.");
    return;
  }
  made = registry.make<Layer>(type, options);
  const LayerTraits traits(*made);
  if (traits.dense != nullptr) {
    tie = options.optional<std::string>("tie", "An earlier layer, such as an embedding, whose weight this one uses.");
  }
  if (traits.has_table) {
    vectors =
        options.optional<std::string>("vectors", "A text file with a word and its vector on each line, to start from.");
  }
  if (!made->has_parameters()) return;

  initializers = InitializerOptions(options, registry, traits.may_recur);
  if (options.get("frozen", false, "Keeps its parameters as they start.")) made->freeze();
  init =
      options.optional<std::string>("init", "A safetensors file, such as a trained model, to start this layer from.");
  init_layer = options.optional<std::string>("init_layer", "The layer's name in that file, if it differs.");
  if (init_layer && !init) options.fail("init_layer", "it needs a file in \"init\"");
  if (init && vectors) options.fail("vectors", "\"init\" already sets all of the table; leave one out");
}

void on_behalf_of(const Options& options, const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    options.fail({}, error.what());
  }
}

TypeFamily layer_family(const Registry& registry) {
  TypeFamily family = registry.family<Layer>();
  if (!replaces_shared(family))
    family.types.push_back({shared_type, "Runs an earlier layer again, with the same parameters.", {}});
  for (TypeFamily::Type& type : family.types) {
    type.declare = [&registry, name = type.name](Options& options) { const LayerEntry entry(options, name, registry); };
  }
  return family;
}

}  // namespace gyre
