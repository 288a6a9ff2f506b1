#pragma once

#include <cstddef>
#include <functional>

#include "gyre/train/callbacks.hpp"

namespace gyre {

/// Calls `task(index, own)` for each index below `count`, on at most `threads` threads. The notes and warnings given to
/// `own` reach `callbacks` on the calling thread, which is also the only one that asks `callbacks.should_stop`. Once
/// that says yes or a task throws, `own.should_stop` says yes and no more tasks start. Returns false if it stopped.
bool run_side_by_side(std::size_t count, int threads, const Callbacks& callbacks,
                      const std::function<void(std::size_t, const Callbacks&)>& task);

}  // namespace gyre
