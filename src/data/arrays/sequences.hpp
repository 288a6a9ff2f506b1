#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/examples.hpp"
#include "data/float64_reader.hpp"
#include "data/split_files.hpp"

// What the readers of ready-cut sequences share: "ts", "numpy" and "idx".
namespace gyre {

/// The examples of one file, as it has them. NaN is missing.
struct Sequences {
  std::size_t size() const { return first_steps.size() - 1; }
  std::int64_t steps(std::size_t example) const { return first_steps[example + 1] - first_steps[example]; }
  std::string location(std::size_t example) const;
  double value(std::int64_t position) const { return exact.empty() ? values[position] : exact[position]; }

  /// Ends the example whose steps were added. Its last steps are padding if they hold nothing.
  void end_example();
  /// Adds a target by its class.
  void add_label(const std::string& name);

  std::string path;
  /// Of each example, in a file of text.
  LargeVector<std::int64_t> lines;
  /// Without labels or scalers. If the input has no steps, each example is held as one.
  Field input{.name = "input", .ragged = true};
  Field target{.name = "target", .steps = ""};
  LargeVector<std::int64_t> first_steps = {0};
  /// One of the two holds the inputs: `exact` if the file has more digits than float32.
  LargeVector<float> values;
  LargeVector<double> exact;
  /// If the target has no shape, positions in `classes`.
  LargeVector<double> targets;
  std::vector<std::string> classes;

 private:
  std::map<std::string, std::size_t> class_positions_;
};

class SequenceReader : public Float64Reader {
 public:
  Dataset load_with(const DataContext& context, bool allows_float64) const final;
  std::shared_ptr<const Split> read(const std::string& path, Purpose purpose, const DataContext& context) const final;

 protected:
  struct Request {
    std::string path;
    /// A file that is named on the command line counts as a test file.
    SplitFiles::Part part;
    bool needs_targets;
    /// Whether targets are to be classes, where that is known.
    std::optional<bool> labels;
  };

  /// Images have no missing values, and one scaler for all pixels.
  SequenceReader(const Options& options, bool of_images);

  virtual Sequences read_file(const Request& request) const = 0;
  /// The other files that `read_file` reads for a path, such as that of its targets.
  virtual std::vector<std::string> files_beside(const std::string& /*path*/) const { return {}; }

 private:
  /// Some examples of some files.
  using Chosen = LargeVector<std::pair<const Sequences*, std::size_t>>;

  EncodedParts<Examples> examples_of(const DataContext& context, bool allows_float64) const;
  Chosen share(const std::vector<Sequences>& files, SplitFiles::Part part) const;
  Examples encode(const Chosen& chosen, const Signature& signature, Purpose purpose) const;
  void fit_scalers(Signature& signature, Examples& examples, bool allows_float64, const DataContext& context) const;

  Options options_;
  SplitFiles files_;
  bool of_images_;
  std::string missing_;
  std::string scale_;
  std::int64_t batch_size_;
  bool shuffle_;
};

/// The path whose file's name has the word `to` for the word `from`; empty if it lacks that.
std::string with_word_replaced(const std::string& path, const std::string& from, const std::string& to);

}  // namespace gyre
