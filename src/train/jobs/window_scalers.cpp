#include "train/jobs/window_scalers.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/options/plugin_types.hpp"
#include "core/signature/float64_fields.hpp"

namespace gyre {
namespace {

std::vector<Json> as_list(const Json& value) {
  return value.is_array() ? std::vector<Json>(value.items().begin(), value.items().end()) : std::vector<Json>(1, value);
}

bool has_type(const Json& entry, std::initializer_list<const char*> types) {
  return std::ranges::count(types, qualified_type(entry)) > 0;
}

}  // namespace

Signature with_window_scalers(Signature signature, const Json& config) {
  const auto sees_only_errors = [](const Json& loss) {
    return has_type(loss, {"mse", "mae", "huber", "quantile", "student_t"});
  };
  const std::vector<Json> layers = as_list(config.at("model"));
  if (layers.size() != 1 || !has_type(layers[0], {"window_norm"}) || !layers[0].at("scale").as_bool() ||
      !std::ranges::all_of(as_list(config.at("loss")), sees_only_errors) ||
      std::ranges::count_if(signature.inputs, std::not_fn(&Field::is_label)) != 1 || signature.targets.size() != 1) {
    return signature;
  }
  Field& input = signature.inputs[0];
  Field& target = signature.targets[0];
  if (input.offset.empty() || input.scale.empty() || target.offset.empty() || target.scale.empty()) return signature;
  auto channels = layers[0].at("channels").as<std::vector<std::int64_t>>();
  if (channels.empty()) {
    channels.resize(input.offset.size());
    std::iota(channels.begin(), channels.end(), 0);
  }
  // The layer itself refuses these.
  if (std::ranges::max(channels) >= std::ssize(input.offset)) return signature;

  for (const std::int64_t channel : channels) {
    if (!is_far_from_zero(input.offset[channel], input.scale[channel])) input.offset[channel] = 0;
  }
  for (std::size_t i = 0; i < target.offset.size(); ++i) {
    target.offset[i] = input.offset[channels[i % channels.size()]];
    target.scale[i] = input.scale[channels[i % channels.size()]];
  }
  return signature;
}

std::string window_norm_warning(const Json& config) {
  const std::vector<Json> losses = as_list(config.at("loss"));
  if (!has_type(as_list(config.at("model")).back(), {"window_norm"}) || losses.size() != 1 ||
      !has_type(losses[0], {"gaussian"}))
    return {};
  return "window_norm adds a window's level to the log variance of the gaussian loss too, so the deviation depends on "
         "that level; use the student_t or the quantile loss";
}

}  // namespace gyre
