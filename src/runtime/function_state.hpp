#pragma once

#include <mutex>

#include "runtime/backend.hpp"

namespace gyre {

struct FunctionState {
  std::unique_ptr<Executable> executable;
  bool profiles = false;

  std::mutex mutex;
  /// Workspaces that no call is using. There are as many in all as calls have ever run at once.
  std::vector<std::unique_ptr<Workspace>> idle;
  /// Held by a call that has updates, so that such calls take turns.
  std::mutex update_mutex;

  static FunctionState& of(const Function& function);
  static Function handle(std::shared_ptr<FunctionState> state);
};

}  // namespace gyre
