#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gyre/core/options.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// A tensor for each field of a `Signature`, and the lengths of the ragged ones, by name.
using Batch = std::map<std::string, Tensor>;

/// Examples cut into batches. Where state is carried, it is reset before batch 0, and all batches have the same rows.
class Split {
 public:
  virtual ~Split() = default;

  /// Sequences, or the tokens of a text.
  virtual std::int64_t examples() const = 0;
  /// In every epoch.
  virtual std::int64_t batches() const = 0;
  /// Depends only on the seed and its arguments, both counted from 0, so a run can resume anywhere. Only a training
  /// split may shuffle. Called from one thread at a time.
  virtual Batch batch(std::int64_t epoch, std::int64_t index) const = 0;
};

struct Dataset {
  Signature signature{};
  /// Null for a split that the config does not have, or that was not asked for.
  std::shared_ptr<const Split> train{}, valid{}, test{};
};

struct DataContext {
  /// What the config's paths are relative to.
  std::string data_dir{};
  std::uint64_t seed = 0;
  /// A trained model's. If given, its vocabularies and scalers are used, and none is fitted.
  const Signature* fitted = nullptr;
  /// With `fitted`: "valid" or "test" if only that split is needed, so that other files need not exist.
  std::string only_split{};
  /// Whether a target's loss takes labels or numbers, where that is known. It decides what whole numbers in a file are.
  std::function<std::optional<bool>(const std::string& target)> takes_labels = [](const std::string&) {
    return std::nullopt;
  };
  /// Told of what is odd in the data but no fault.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

/// A data type of the config. Its constructor takes `const Options&`, reads them, and opens no file. Bad data throws
/// `InputError` with the file and the line.
class Reader {
 public:
  using Kind = Reader;
  static constexpr const char* kind_name = "data";

  enum class Purpose : std::uint8_t { evaluate, predict };

  virtual ~Reader() = default;

  virtual Dataset load(const DataContext& context) const = 0;
  /// Another file's examples in their order, for the model of `context.fitted`. To predict, the batches hold no targets
  /// and every row is an example of its own.
  virtual std::shared_ptr<const Split> read(const std::string& path, Purpose purpose,
                                            const DataContext& context) const = 0;
};

}  // namespace gyre
