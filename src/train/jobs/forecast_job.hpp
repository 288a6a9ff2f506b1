#pragma once

#include <string>
#include <vector>

#include "gyre/layers/registry.hpp"
#include "gyre/model/model.hpp"
#include "gyre/train/callbacks.hpp"

namespace gyre {

/// What `gyre forecast` does, without its printing.
struct ForecastRequest {
  /// The history. Each file or folder continues the series of those before it.
  std::vector<std::string> files;
  /// Options for reading them, such as "data.gaps=ignore".
  std::vector<std::string> settings{};
  /// Whether a series that cannot be forecast is only a warning.
  bool partial = false;
};

/// For each series, a row for each step of the horizon. The columns are the series, the time, "ahead" unless the
/// horizon is 1, and what is predicted.
struct ForecastTable {
  struct Column {
    std::string name;
    bool is_text = false;
    /// Whether the numbers are integers.
    bool is_whole = false;
    /// One of the two has a value for each row. What is not finite is empty, or NaN.
    std::vector<std::string> texts{};
    std::vector<double> numbers{};
  };

  std::vector<Column> columns;
  std::size_t rows = 0;
};

/// Throws `InputError` for a model that does not forecast a table, and one that names the series that have no forecast.
ForecastTable forecast(const Model& model, const ForecastRequest& request, const Registry& registry,
                       const Callbacks& callbacks);

/// A run folder or a model file, in the form that keeps the most digits of its data.
Model load_exact_model(const std::string& path, const ModelOptions& options, const Callbacks& callbacks);

}  // namespace gyre
