#include "train/run_folder/resume.hpp"

#include <algorithm>
#include <functional>

#include "core/messages/message.hpp"
#include "train/run_folder/config_edits.hpp"

namespace gyre {
namespace {

bool holds_exactly(const Weights& saved, const std::vector<Variable>& state) {
  return saved.size() == state.size() && std::ranges::all_of(state, [&](const Variable& variable) {
           const auto found = saved.find(variable.name());
           return found != saved.end() && found->second.shape() == variable.value().shape() &&
                  found->second.dtype() == variable.value().dtype();
         });
}

}  // namespace

std::vector<std::string> check_resumable(const Checkpoint& checkpoint, const Training& training,
                                         const std::string& data_checksum, const std::vector<Variable>& state) {
  const Json before = training.complete_config ? training.complete_config(checkpoint.config) : checkpoint.config;
  const std::vector<ConfigEdit> edits = config_edits(before, training.model.config);
  const auto listed = [&](const auto& is_relevant) {
    std::string list;
    for (const ConfigEdit& edit : edits) list += is_relevant(edit) ? "\n  " + edit.describe() : "";
    return list;
  };
  const auto refuse = [&](const std::string& cause) {
    fail<InputError>("Cannot resume ", training.folder, ": ", cause,
                     "\nUndo the change, or start a new run from this one's weights with train.init.");
  };

  if (checkpoint.data != data_checksum) {
    refuse("the data or its batches are not those that the run began with." +
           listed([](const ConfigEdit& edit) { return !edit.within("train"); }));
  }
  if (!std::ranges::all_of(edits, can_resume_with)) {
    refuse("these settings cannot change within a run:" + listed(std::not_fn(can_resume_with)));
  }
  if (!holds_exactly(checkpoint.variables, state)) {
    refuse(
        "the model or the optimizer now needs other tensors than the checkpoint holds." +
        listed([](const ConfigEdit& edit) { return edit.within("train.optimizer") || edit.within("train.groups"); }));
  }
  const std::int64_t epochs_begun = checkpoint.state.epoch + (checkpoint.state.batch > 0 ? 1 : 0);
  if (training.settings.epochs < epochs_begun) {
    refuse(
        message("train.epochs is ", training.settings.epochs, ", but the run has reached epoch ", epochs_begun, '.'));
  }
  if (checkpoint.state.batch >= training.data.train->batches()) refuse("its position lies outside the data.");

  std::vector<std::string> descriptions;
  descriptions.reserve(edits.size());
  for (const ConfigEdit& edit : edits) descriptions.push_back(edit.describe());
  return descriptions;
}

}  // namespace gyre
