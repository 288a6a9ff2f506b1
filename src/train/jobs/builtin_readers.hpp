#pragma once

#include "data/readers.hpp"
#include "layers/network/builtins.hpp"
#include "train/pretrained.hpp"

namespace gyre {

/// Adds the readers, and the one layer that reads model files. Without an argument, this has the built-in types alone.
/// Those are what a config that Gyre makes up itself means.
inline Registry with_builtin_readers(Registry registry = {}) {
  for (const ReaderType& reader : builtin_readers())
    BuiltinTypes(registry).add<Reader>(reader.name, reader.help, reader.make);
  BuiltinTypes(registry).add<Layer>("pretrained", "The whole of a model file, to train further.",
                                    make_pretrained_layer);
  return registry;
}

}  // namespace gyre
