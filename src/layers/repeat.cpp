#include "layers/repeat.hpp"

#include "core/options/options_state.hpp"

namespace gyre {
namespace {

std::vector<LayerEntry> copies_of_block(const Options& options, const Registry& registry) {
  const auto times = options.required<std::size_t>("times", "The number of copies.", between(1, max_typed_elements));

  // Every copy counts toward the config's limit, before it is made. The list is counted only when it is first read.
  const std::size_t before = *OptionsState::of(options).typed_elements;
  std::unique_ptr<Layer> block = std::make_unique<LayerGroup>(options, registry);
  const std::size_t layers = *OptionsState::of(options).typed_elements - before;
  count_typed_elements(options, "times", (times - 1) * layers);

  const Json filled = options.filled();
  const Json* given = filled.find("inputs");
  std::vector<std::string> inputs = group_inputs(given != nullptr ? given->items().size() : 1);
  std::vector<LayerEntry> copies;
  while (copies.size() < times) {
    if (!copies.empty()) block = std::make_unique<LayerGroup>(options, registry);
    copies.emplace_back(options, std::move(block), inputs);
    inputs[0] = std::to_string(copies.size() - 1);
  }
  return copies;
}

}  // namespace

Repeat::Repeat(const Options& options, const Registry& registry)
    : LayerGroup(options, copies_of_block(options, registry), true) {}

}  // namespace gyre
