#pragma once

#include <string>
#include <string_view>

#include "gyre/data/reader.hpp"
#include "train/run_folder/training_state.hpp"
#include "train/weights.hpp"

namespace gyre {

struct Checkpoint {
  Json config;
  /// See `data_checksum`.
  std::string data;
  TrainingState state;
  /// The network's and the optimizer's.
  Weights variables;
  Weights carried;
  /// Empty where they are the present ones.
  Weights best;
};

/// Throws `InputError` for a name that a checkpoint would take for one of its own.
void check_weight_names(const std::vector<Variable>& weights);

/// Whole or not at all.
void write_checkpoint(const std::string& path, const Checkpoint& checkpoint);
Checkpoint parse_checkpoint(std::string_view bytes, const std::string& source);

/// Covers the labels, the scalers, and the batches of the first epoch of training and of validation. It is a part of
/// the format: a build that computes another for the same data cannot resume older runs. Of a split that is
/// large or very ragged, it covers the first batch and the values that the others are cut from, and ends in "-s".
std::string data_checksum(const Dataset& data);
/// Of the batches of one split. Model files keep it, so it is a part of their format.
std::string split_checksum(const Split& split, const Signature& signature);
/// If an `earlier` checksum covers whole batches, has the split go on so, whatever its size.
void follow_checksum(const Split& split, const std::string& earlier);

}  // namespace gyre
