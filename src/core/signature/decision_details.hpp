#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gyre/core/signature.hpp"

// Kinds of `Signature::details`, as those of details.hpp are.
namespace gyre {

/// How one output's probabilities become a label. Its members matter only where there are two classes.
struct Decision {
  /// The position of the class that is to be found.
  std::int32_t positive = 1;
  /// The probability of that class from which on it is the label. Without one, the label is the likeliest class.
  std::optional<double> threshold{};

  /// A position among the labels. One number for two labels is the probability of the second.
  template <class T>
  std::int32_t decide(std::span<const T> probabilities) const {
    if (probabilities.size() == 1) return probabilities[0] > 0.5 ? 1 : 0;
    if (threshold && probabilities.size() == 2) return probabilities[positive] >= *threshold ? positive : 1 - positive;
    return static_cast<std::int32_t>(std::ranges::max_element(probabilities) - probabilities.begin());
  }
};

struct DecisionDetails {
  /// By the output's name. Only those that are not the default.
  std::map<std::string, Decision> outputs{};

  Decision of(const std::string& output) const { return outputs.contains(output) ? outputs.at(output) : Decision(); }

  static DecisionDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

/// How often the training split has each class. Only under a loss with "balanced" weights.
struct ClassCountDetails {
  /// By the target's name. Numbers from 0 to 1 count as shares of two classes.
  std::map<std::string, std::vector<double>> targets{};

  static ClassCountDetails read(const Signature& signature);
  void write(Signature& signature) const;
};

}  // namespace gyre
