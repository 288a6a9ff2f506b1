#include "model/file/consistency.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/details.hpp"

namespace gyre {

void check_consistency(const SavedModel& model) {
  check_details(model.signature);
  if (model.config.find("data") != nullptr && model.signature.targets.empty()) fail("it names data, but has no target");
  if (const Json* loss = model.config.find("loss");
      loss != nullptr && loss->is_array() && loss->items().size() != model.outputs.size())
    fail("it does not have a loss for each output");
  for (const SavedModel::Output& output : model.outputs) {
    if (model.decoder ? output.decoding != "decoder" : !output.decoding.empty() && output.decoding != "ctc")
      fail("the output ", in_quotes(output.name), " cannot have the decoding ", in_quotes(output.decoding));
    if (std::ranges::count(model.outputs, output.name, &SavedModel::Output::name) > 1)
      fail("two outputs are named ", in_quotes(output.name));
    if (std::ranges::count(output.value.shape(), Dim(0)) > 0) fail("the output ", in_quotes(output.name), " is empty");
  }
}

}  // namespace gyre
