#pragma once

#include "exchange/c/code.hpp"
#include "model/file/saved_model.hpp"

namespace gyre::c {

/// A model as the body of a C function of `input`, `output` and perhaps `state`.
struct FunctionBody {
  std::string text;
  /// With the batch's axis, of size 1. They lie one after another in `input` and in `output`.
  std::vector<Sizes> input_shapes;
  std::vector<Sizes> output_shapes;
  /// The members of the state.
  std::vector<Buffer> state;
  std::int64_t scratch_bytes = 0;
};

/// For one row of `steps` steps. Throws `InputError` for what C cannot do.
FunctionBody write_function(const SavedModel& model, std::int64_t steps, bool with_state, Constants& constants);

}  // namespace gyre::c
