#pragma once

#include "gyre/data/reader.hpp"

namespace gyre {

/// A reader that can give fields as float64 (core/signature/float64_fields.hpp): those that `context.fitted` lists, or
/// that it finds to need it while fitting.
class Float64Reader : public Reader {
 public:
  Dataset load(const DataContext& context) const final { return load_with(context, /*allows_float64=*/false); }
  virtual Dataset load_with(const DataContext& context, bool allows_float64) const = 0;
};

}  // namespace gyre
