#pragma once

#include <mutex>

#include "runtime/backend.hpp"
#include "trace.hpp"

namespace gyre::python {

/// A trace and its gradient, compiled as one program and run in two parts. So the backward pass reads what the forward
/// pass left in its workspace, in the layout that the compiler chose, as in Gyre's own training.
class TwoPassFunction : public std::enable_shared_from_this<TwoPassFunction> {
 public:
  /// What a forward pass left. It serves one backward pass.
  class Tape {
   public:
    Tape(std::shared_ptr<TwoPassFunction> function, std::vector<Tensor> arguments);
    Tape(const Tape&) = delete;
    Tape& operator=(const Tape&) = delete;
    ~Tape();

    /// The backward pass may read their memory, so it is right only if they have not been written to.
    std::vector<Tensor> results() const;
    /// Takes a gradient for each result that is floating, and gives one for each argument that was wanted. The former
    /// may be borrowed.
    std::vector<Tensor> backward(const std::vector<Tensor>& result_gradients);

   private:
    std::shared_ptr<TwoPassFunction> function_;
    std::vector<Tensor> arguments_;
    std::unique_ptr<Workspace> workspace_;
  };

  /// `wanted` are the positions of the arguments whose gradients are needed.
  TwoPassFunction(const Trace& trace, const std::vector<std::size_t>& wanted, int threads);

  /// For a function with no gradients. The arguments may be borrowed.
  std::vector<Tensor> call(const std::vector<Tensor>& arguments);

  std::string schedule() const { return function_.schedule(); }

 private:
  std::unique_ptr<Workspace> take_workspace();
  /// Keeps it for a later call, unless it still points into one of `lent`.
  void give_back(std::unique_ptr<Workspace> workspace, const std::vector<Tensor>& lent = {});
  /// Each can be written to without changing another, a constant or one of `given`.
  std::vector<Tensor> outputs_of(const Workspace& workspace, std::size_t begin, std::size_t end,
                                 const std::vector<Tensor>& given) const;

  Function function_;
  std::size_t arguments_;
  std::size_t results_;
  std::size_t result_gradients_ = 0;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace gyre::python
