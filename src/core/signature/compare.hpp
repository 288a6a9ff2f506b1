#pragma once

#include "gyre/core/signature.hpp"

namespace gyre {

/// The signature as JSON, without what models of the same data may differ in: the scalers, the means that stand for
/// missing inputs, the calendars, the splits' checksums and counts of classes, and the thresholds.
Json shared_form(const Signature& signature);

}  // namespace gyre
