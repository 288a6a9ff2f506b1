"""Writes the files torch_*.onnx of this folder, with both exporters. It needs torch and onnxscript."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn


class Network(nn.Module):
    def __init__(self, compute: Callable[..., Any], **parts: nn.Module) -> None:
        super().__init__()
        self.compute = compute
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, *inputs: Tensor) -> Any:
        return self.compute(self, *inputs)


def last_step(m: Any, x: Tensor) -> Tensor:
    return m.head(m.rnn(x)[0][:, -1])


def causal(m: Any, x: Tensor) -> Tensor:
    x = m.conv(nn.functional.pad(x.transpose(1, 2), (4, 0)))
    x = nn.functional.gelu(m.norm(x)).transpose(1, 2)
    return m.head(m.layer_norm(x + m.rnn(x)[0])).sigmoid()


def tagger(m: Any, x: Tensor) -> Tensor:
    y = m.rnn(m.embedding(x))[0]
    weights = (y @ y.transpose(1, 2)).softmax(-1)
    return m.head(y + weights @ y).log_softmax(-1)


def steps_first(m: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    y, h = m.rnn(x)
    return m.head(y), h[-1]


def one_step(m: Any, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
    y, state = m.rnn(m.cell(x)[None], (h, c))
    return m.head(y[0]), *state


def packed(m: Any, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    y, (h, _) = m.rnn(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return nn.utils.rnn.pad_packed_sequence(y, batch_first=True)[0], torch.cat([h[0], h[1]], 1)


@torch.jit.script_if_tracing
def own_loop(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    h = x.new_zeros(x.size(0), 4)
    outputs = []
    for t in range(x.size(1)):
        keep, new = nn.functional.linear(torch.cat([x[:, t], h], 1), weight, bias).chunk(2, 1)
        h = keep.sigmoid() * h + new.tanh()
        outputs.append(h)
    return torch.stack(outputs, 1)


def scanned(m: Any, x: Tensor) -> Tensor:
    def step(h: Tensor, now: Tensor) -> tuple[Tensor, Tensor]:
        h = m.gate(torch.cat([now, h], 1)).tanh()
        return h, h.clone()

    return torch._higher_order_ops.scan(step, x.new_zeros(x.shape[1], 4), x)[1]


def cases() -> dict[str, tuple[nn.Module, dict[str, tuple[Tensor, list[str]]], list[str], list[bool]]]:
    """The model; each input's example and free axes; the outputs; and the values of `dynamo` that can export it."""
    first = {"batch_first": True}
    x = {"x": (torch.randn(2, 5, 3), ["batch", "steps"])}
    by_steps = {"x": (torch.randn(5, 2, 3), ["steps", "batch"])}
    state = {name: (torch.randn(2, 1, 4), []) for name in "hc"}
    both = [False, True]
    return {
        "lstm": (Network(last_step, rnn=nn.LSTM(3, 4, 2, **first), head=nn.Linear(4, 2)), x, ["y"], both),
        "fixed": (
            Network(last_step, rnn=nn.GRU(3, 4, **first), head=nn.Linear(4, 2)),
            {"x": (torch.randn(1, 5, 3), [])},
            ["y"],
            both,
        ),
        "gru": (
            Network(
                causal,
                conv=nn.Conv1d(3, 4, 3, dilation=2),
                norm=nn.BatchNorm1d(4),
                rnn=nn.GRU(4, 4, **first),
                layer_norm=nn.LayerNorm(4),
                head=nn.Linear(4, 1),
            ),
            x,
            ["y"],
            both,
        ),
        "tagger": (
            Network(
                tagger,
                embedding=nn.Embedding(5, 3),
                rnn=nn.LSTM(3, 2, bidirectional=True, **first),
                head=nn.Linear(4, 3),
            ),
            {"x": (torch.randint(5, (2, 5)), ["batch", "steps"])},
            ["y"],
            both,
        ),
        "rnn": (
            Network(steps_first, rnn=nn.RNN(3, 4, 2, nonlinearity="relu"), head=nn.Linear(4, 2)),
            by_steps,
            ["y", "last"],
            [False],
        ),
        # The newer exporter writes out each step of a plain RNN.
        "unrolled": (
            Network(last_step, rnn=nn.RNN(3, 4, **first), head=nn.Linear(4, 2)),
            {"x": (torch.randn(2, 5, 3), ["batch"])},
            ["y"],
            [True],
        ),
        "step": (
            Network(one_step, cell=nn.GRUCell(3, 4), rnn=nn.LSTM(4, 4, 2), head=nn.Linear(4, 2)),
            {"x": (torch.randn(1, 3), [])} | state,
            ["y", "hn", "cn"],
            both,
        ),
        "packed": (
            Network(packed, rnn=nn.LSTM(3, 2, bidirectional=True, **first)),
            x | {"lengths": (torch.tensor([3, 5]), ["batch"])},
            ["y", "last"],
            [False],
        ),
        "loop": (
            Network(lambda m, x: own_loop(x, m.gate.weight, m.gate.bias), gate=nn.Linear(7, 8)),
            x,
            ["y"],
            [False],
        ),
        "scan": (Network(scanned, gate=nn.Linear(7, 4)), by_steps, ["y"], [True]),
    }


def drop_notes(graph: onnx.GraphProto) -> None:
    """They hold stack traces, with the paths of the machine."""
    for part in [graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        drop_notes(attribute.g)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    for name, (model, inputs, outputs, exporters) in cases().items():
        examples = tuple(example for example, _ in inputs.values())
        axes = {key: dict(enumerate(free)) for key, (_, free) in inputs.items()}
        for dynamo in exporters:
            path = folder / f"torch_{'dynamo' if dynamo else 'script'}_{name}.onnx"
            free = (
                {"dynamic_shapes": (tuple(axes.values()),), "external_data": False}
                if dynamo
                else {"dynamic_axes": axes}
            )
            torch.onnx.export(
                model.eval(),
                examples,
                path,
                input_names=[*inputs],
                output_names=outputs,
                dynamo=dynamo,
                verbose=False,
                **free,
            )
            written = onnx.load(path)
            drop_notes(written.graph)
            onnx.save(written, path)


if __name__ == "__main__":
    main()
