"""Gyre trains and runs recurrent networks. This package is its C++ library, with arrays and DataFrames for files.

    model = gyre.train(config, train=frame)
    model.forecast(frame)

Arrays are `[steps, batch, features]`. A command's option `--beam-size 4` is the keyword `beam_size=4`. Faults are
`gyre.Error`. `gyre.torch` has Gyre's layers as PyTorch modules.
"""

from gyre import _core
from gyre._core import Error, Stream
from gyre._functions import backtest, check, command, ensemble, import_model, init, refit, report, schema, train, tune
from gyre._model import Model, load

__version__ = _core.version
__all__ = [
    "Error",
    "Model",
    "Stream",
    "backtest",
    "check",
    "command",
    "ensemble",
    "import_model",
    "init",
    "load",
    "refit",
    "report",
    "schema",
    "train",
    "tune",
]
