"""Gyre's layers and cells as PyTorch modules, for the CPU.

layer = gyre.torch.Layer({"type": "gated_delta", "size": 64, "heads": 2}, input_size=3)
rnn = gyre.torch.LSTM(3, 64, num_layers=2, batch_first=True)
"""

from gyre.torch._layer import Layer, Model, load
from gyre.torch._rnn import GRU, LSTM
from gyre.torch._save import save

__all__ = ["GRU", "LSTM", "Layer", "Model", "load", "save"]
