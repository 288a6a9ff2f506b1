#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/examples.hpp"

// Targets for the loss "ctc": sequences of tokens that are not aligned with the input's steps.
namespace gyre {

struct Transcript {
  std::vector<std::string> tokens;
  /// Such as "clips.tsv:12".
  std::string location;
};

/// Reads the option "target_unit", which makes a reader's targets transcripts.
std::optional<std::string> target_unit_option(const Options& options);

/// Any run of white space is one space, and there is none at the ends.
std::vector<std::string> transcript_tokens(std::string_view text, const std::string& unit);

/// Gives the signature its target. The labels are the blank, and then `labels` or the transcripts' tokens, sorted.
void add_transcript_field(Signature& signature, const std::string& name, const std::string& unit,
                          std::span<const Transcript> transcripts, std::vector<std::string> labels = {});

/// Fills the last column, and warns of tokens that its field lacks.
void add_transcripts(Examples& examples, std::span<const Transcript> transcripts, const DataContext& context);

}  // namespace gyre
