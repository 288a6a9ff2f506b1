#include "train/optimizers/groups.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/messages/message.hpp"

namespace gyre {
namespace {

bool names(const std::string& pattern, const Variable& parameter) {
  const char* name = parameter.name().c_str();
  return fnmatch(pattern.c_str(), name, 0) == 0 || fnmatch((pattern + ".*").c_str(), name, 0) == 0;
}

std::string list_names(const std::vector<Variable>& parameters) {
  std::string list;
  for (const Variable& parameter : parameters) list += (list.empty() ? "" : ", ") + parameter.name();
  return list;
}

}  // namespace

std::vector<TrainedGroup> trained_groups(const std::vector<Variable>& parameters, const TrainOptions& settings) {
  TrainedGroup others = std::visit(
      [&](const auto& optimizer) {
        return TrainedGroup{parameters, optimizer.learning_rate, optimizer.weight_decay, settings.l1, settings.l2};
      },
      settings.optimizer);

  std::vector<TrainedGroup> groups;
  for (std::size_t i = 0; i < settings.groups.size(); ++i) {
    const ParameterGroup& group = settings.groups[i];
    TrainedGroup trained{{},
                         group.learning_rate.value_or(others.learning_rate),
                         group.weight_decay.value_or(others.weight_decay),
                         group.l1.value_or(others.l1),
                         group.l2.value_or(others.l2)};
    for (const std::string& pattern : group.parameters) {
      const auto is_named = [&](const Variable& parameter) { return names(pattern, parameter); };
      if (std::ranges::none_of(parameters, is_named)) {
        fail<InputError>("train.groups[", i, "].parameters: \"", pattern,
                         "\" names no layer or parameter. The parameters are: ", list_names(parameters));
      }
      std::ranges::copy_if(others.parameters, std::back_inserter(trained.parameters), is_named);
      std::erase_if(others.parameters, is_named);
    }
    if (trained.parameters.empty()) {
      fail<InputError>("train.groups[", i, "]: earlier groups hold all of its parameters. Move it before them.");
    }
    if (!group.frozen) groups.push_back(std::move(trained));
  }
  if (!others.parameters.empty()) groups.insert(groups.begin(), std::move(others));
  return groups;
}

std::vector<Variable> parameters_of(const std::vector<TrainedGroup>& groups) {
  std::vector<Variable> all;
  for (const TrainedGroup& group : groups) all.insert(all.end(), group.parameters.begin(), group.parameters.end());
  return all;
}

}  // namespace gyre
