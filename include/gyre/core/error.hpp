#pragma once

#include <stdexcept>

namespace gyre {

/// Everything that Gyre throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in a config, a data file, a model file or the command line.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace gyre
