#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compile/program.hpp"
#include "runtime/estimate.hpp"
#include "runtime/next_inputs.hpp"

namespace gyre {

/// The memory that one call at a time needs.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  virtual ~Workspace() = default;

  /// Computes the outputs and applies the updates. The inputs are checked.
  virtual void run(std::span<const Tensor> inputs) = 0;
  /// As `run`, for inputs that keep their shapes and their memory from call to call, which may spare most bookkeeping.
  /// A workspace is used in one of the two ways only.
  virtual void run_in_place(std::span<const Tensor> inputs) { run(inputs); }
  /// As `run`; see `call_and_prepare`.
  virtual void run_ahead(std::span<const Tensor> inputs, const NextInputs& /*next*/) { run(inputs); }
  /// `run` in two parts, as for a forward and a backward pass. `start` takes only the first inputs, and stops before
  /// the first work that reads another. `finish` takes those others. There may be no updates.
  virtual void start(std::span<const Tensor> /*first*/) { throw Error("only the cpu back end runs in two parts"); }
  virtual void finish(std::span<const Tensor> /*others*/) {}
  /// Valid until the next run.
  virtual const Tensor& output(std::size_t index) const = 0;
  virtual std::vector<ProfileEntry> profile() const { return {}; }
  /// Of the latest run, if it was profiled.
  virtual Estimate estimate() const { return {}; }
};

/// A program that a back end has made ready to run. It does not change, so threads can share it.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  virtual const Program& program() const = 0;
  virtual std::string schedule() const = 0;
  virtual std::unique_ptr<Workspace> make_workspace() const = 0;
};

std::unique_ptr<Executable> compile_for_reference(Program program, const CompileOptions& options);
std::unique_ptr<Executable> compile_for_cpu(Program program, const CompileOptions& options);

}  // namespace gyre
