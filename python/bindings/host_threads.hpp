#pragma once

#include <string>

namespace gyre::python {

/// Finds the OpenMP runtime that an already loaded library uses, and says whether there is one.
bool find_openmp_of(const std::string& library);

/// While one lives, this thread's parallel regions run on that runtime's threads. They spin for milliseconds after each
/// of PyTorch's ops, and would else hold the cores that Gyre's own threads need.
class OnHostThreads {
 public:
  OnHostThreads();
  OnHostThreads(const OnHostThreads&) = delete;
  OnHostThreads& operator=(const OnHostThreads&) = delete;
  ~OnHostThreads();
};

}  // namespace gyre::python
