#pragma once

#include <cuda.h>

#include <functional>
#include <vector>

#include "memory.hpp"

namespace gyre::simulator {

// A call that the driver refuses.
struct Refusal {
  CUresult code;
  std::string message;
};

inline void require(bool condition, CUresult code, const char* message) {
  if (!condition) throw Refusal{code, message};
}

// A number from the environment.
long long setting(const char* name, long long otherwise);

// Runs an entry point under the one lock, and keeps the details of its failure for cuGetErrorString. A Fault gives
// `on_fault`.
CUresult enter(const char* name, const std::function<void()>& body, CUresult on_fault = CUDA_ERROR_INVALID_VALUE);
// Of this thread's latest failure.
const std::string& failure_details();

// All that follows needs the lock.
long long& counter(const std::string& name);
int current_device();
int multiprocessors();

using Work = std::function<void()>;
// Defers `work` until the stream is synchronised, or adds it to the graph being captured.
void enqueue(CUstream stream, Work work);
// Also checks that the stream belongs to the current context.
bool is_capturing(CUstream stream);
bool is_another_stream_busy(CUstream stream);
// Fails, and spoils the capture, if one is under way that forbids this thread to allocate or wait.
void refuse_during_capture();
void synchronize(CUstream stream);
// Runs all work of the current device. Its faults are left for each stream's next synchronisation.
void drain_device();

// The objects behind one kind of handle, so that a stale or foreign handle is refused.
template <class T>
class Handles {
 public:
  T* add(T value) { return objects_.emplace_back(std::make_unique<T>(std::move(value))).get(); }
  T& at(const T* handle) const {
    for (const auto& object : objects_) {
      if (object.get() == handle) return *object;
    }
    throw Refusal{CUDA_ERROR_INVALID_HANDLE, "the handle is null, destroyed or of another kind"};
  }
  void remove(const T* handle) {
    std::erase_if(objects_, [doomed = &at(handle)](const auto& object) { return object.get() == doomed; });
  }
  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }

 private:
  std::vector<std::unique_ptr<T>> objects_;
};

}  // namespace gyre::simulator

// How often something has happened in this process, or -1 for an unknown name.
extern "C" long long gyre_simulator_count(const char* what);
