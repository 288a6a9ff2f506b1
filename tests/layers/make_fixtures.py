"""Writes pytorch_values.json: what PyTorch gives for each layer and loss. Run it by hand, with torch installed.

Each sequence goes through PyTorch alone, without padding. Where PyTorch lacks a layer, its paper's equations stand in.
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Config = dict[str, Any]
Weights = dict[str, Tensor]
LENGTHS = [3, 5, 4]
WIDTH = 2
SIZE = 2

layers: list[Config] = []
losses: list[Config] = []


def draw(*shape: int) -> Tensor:
    """Short numbers keep the file small."""
    return torch.round(torch.rand(shape) * 2 - 1, decimals=2)


def stored(x: Tensor) -> Config:
    return {"shape": list(x.shape), "values": [round(value, 7) for value in x.flatten().tolist()]}


def drawn(**shapes: tuple[int, ...]) -> Weights:
    return {name.replace("__", "."): draw(*shape) for name, shape in shapes.items()}


def randomised(module: nn.Module) -> Weights:
    for parameter in module.parameters():
        parameter.copy_(draw(*parameter.shape))
    return {name: value.clone() for name, value in module.state_dict().items() if value.is_floating_point()}


def record(config: Config, weights: Weights, inputs: list[Tensor], output: Tensor, **more: Any) -> None:
    case = {"layer": config, "weights": {name: stored(value) for name, value in weights.items()}}
    layers.append(case | {"inputs": [stored(x) for x in inputs], "output": stored(output)} | more)


def ragged(config: Config, weights: Weights, run: Callable[..., Tensor], inputs: int = 1, pooled: bool = False) -> None:
    values = [draw(max(LENGTHS), len(LENGTHS), WIDTH) for _ in range(inputs)]
    rows = [run(*(x[:length, row] for x in values)) for row, length in enumerate(LENGTHS)]
    record(config, weights, values, torch.stack(rows) if pooled else nn.utils.rnn.pad_sequence(rows), lengths=LENGTHS)


def stepwise(config: Config, module: nn.Module) -> None:
    ragged(config, randomised(module), module)


def recurrent(config: Config, module: nn.RNNBase) -> None:
    ragged(config | {"size": module.hidden_size}, randomised(module), lambda x: module(x)[0])


def cell(config: Config, weights: Weights, states: int, step: Callable[..., tuple[Tensor, ...]]) -> None:
    def run(x: Tensor) -> Tensor:
        state = tuple(torch.zeros(config["size"]) for _ in range(states))
        outputs = []
        for row in x:
            state = step(row, *state)
            outputs.append(state[0])
        return torch.stack(outputs)

    ragged(config, weights, run)


def gate_weights(gates: int, **more: tuple[int, ...]) -> Weights:
    rows = gates * SIZE
    return drawn(weight_ih_l0=(rows, WIDTH), weight_hh_l0=(rows, SIZE), bias_ih_l0=(rows,), bias_hh_l0=(rows,), **more)


def standard_cells() -> None:
    both = {"layers": 2, "bidirectional": True}
    recurrent({"type": "rnn"}, nn.RNN(WIDTH, 3))
    recurrent({"type": "rnn", "activation": "relu"} | both, nn.RNN(WIDTH, 2, 2, "relu", bidirectional=True))
    recurrent({"type": "lstm"} | both, nn.LSTM(WIDTH, 2, 2, bidirectional=True))
    recurrent({"type": "lstm", "projection": 2, "layers": 2}, nn.LSTM(WIDTH, 3, 2, proj_size=2))
    recurrent({"type": "gru"} | both, nn.GRU(WIDTH, 2, 2, bidirectional=True))

    gru = nn.GRU(WIDTH, 2, 2, bidirectional=True)
    config = {"type": "gru", "size": 2, "output": "last"} | both
    ragged(config, randomised(gru), lambda x: gru(x)[1][-2:].flatten(), pooled=True)
    single = nn.GRU(WIDTH, 3)
    ragged({"type": "gru", "size": 3, "reverse": True}, randomised(single), lambda x: single(x.flip(0))[0].flip(0))

    lstm = nn.LSTM(WIDTH, 2, 2, bidirectional=True)
    weights = randomised(lstm)
    x, h, c = draw(4, 2, WIDTH), draw(4, 2, 2), draw(4, 2, 2)
    side_by_side = [state.transpose(0, 1).flatten(1) for state in (h, c)]
    record({"type": "lstm", "size": 2} | both, weights, [x, *side_by_side], lstm(x, (h, c))[0])
    weights, x = randomised(single), draw(2, WIDTH)
    record({"type": "gru", "size": 3, "steps": 4}, weights, [x], single(x.expand(4, -1, -1))[0])


def lstm_variants() -> None:
    w = gate_weights(4, peephole_i_l0=(SIZE,), peephole_f_l0=(SIZE,), peephole_o_l0=(SIZE,))

    def peephole(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        i, f, g, o = (w["weight_ih_l0"] @ x + w["weight_hh_l0"] @ h + w["bias_ih_l0"] + w["bias_hh_l0"]).chunk(4)
        c = (f + w["peephole_f_l0"] * c).sigmoid() * c + (i + w["peephole_i_l0"] * c).sigmoid() * g.tanh()
        return (o + w["peephole_o_l0"] * c).sigmoid() * c.tanh(), c

    cell({"type": "lstm", "size": SIZE, "peepholes": True}, w, 2, peephole)

    sizes = {"ih": 4 * SIZE, "hh": 4 * SIZE, "c": SIZE}
    w = gate_weights(4, **{f"norm_{n}__{p}_l0": (size,) for n, size in sizes.items() for p in ("weight", "bias")})

    def norm(name: str, a: Tensor) -> Tensor:
        return functional.layer_norm(a, a.shape, w[f"norm_{name}.weight_l0"], w[f"norm_{name}.bias_l0"])

    def normalised(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        products = norm("ih", w["weight_ih_l0"] @ x) + norm("hh", w["weight_hh_l0"] @ h)
        i, f, g, o = (products + w["bias_ih_l0"] + w["bias_hh_l0"]).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * norm("c", c).tanh(), c

    cell({"type": "lstm", "size": SIZE, "layer_norm": True}, w, 2, normalised)


def slstm(forget: str, heads: int) -> None:
    """Without the stabiliser, which must change nothing."""
    w = drawn(weight_ih_l0=(16, WIDTH), weight_hh_l0=(16, 4 // heads), bias_ih_l0=(16,))
    mixing = torch.cat([torch.block_diag(*gate.chunk(heads)) for gate in w["weight_hh_l0"].chunk(4)])

    def step(x: Tensor, h: Tensor, c: Tensor, n: Tensor) -> tuple[Tensor, ...]:
        i, f, z, o = (w["weight_ih_l0"] @ x + mixing @ h + w["bias_ih_l0"]).chunk(4)
        f = f.exp() if forget == "exp" else f.sigmoid()
        c, n = f * c + i.exp() * z.tanh(), f * n + i.exp()
        return o.sigmoid() * c / n, c, n

    cell({"type": "slstm", "size": 4, "forget_gate": forget, "heads": heads}, w, 3, step)


def other_cells() -> None:
    w = gate_weights(3)

    def reset_before(x: Tensor, h: Tensor) -> tuple[Tensor, ...]:
        xr, xz, xn = (w["weight_ih_l0"] @ x + w["bias_ih_l0"] + w["bias_hh_l0"]).chunk(3)
        ur, uz, un = w["weight_hh_l0"].chunk(3)
        z = (xz + uz @ h).sigmoid()
        return (z * h + (1 - z) * (xn + un @ ((xr + ur @ h).sigmoid() * h)).tanh(),)

    cell({"type": "gru", "size": SIZE, "reset": "before"}, w, 1, reset_before)
    w = drawn(weight_ih_l0=(2 * SIZE, WIDTH), bias_ih_l0=(2 * SIZE,))

    def minimal(x: Tensor, h: Tensor) -> tuple[Tensor, ...]:
        z, candidate = (w["weight_ih_l0"] @ x + w["bias_ih_l0"]).chunk(2)
        return (torch.lerp(h, candidate, z.sigmoid()),)

    cell({"type": "min_gru", "size": SIZE}, w, 1, minimal)
    w = drawn(a__weight=(3, WIDTH + 3), a__bias=(3,), b__weight=(3, 3), n__weight=(3,), n__bias=(3,), v=(3,))

    def written(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        a = functional.layer_norm(w["a.weight"] @ torch.cat([x, h]) + w["a.bias"], [3], w["n.weight"], w["n.bias"])
        c = c * w["v"] + a.tanh()
        return (w["b.weight"] @ c).sigmoid() * c, c

    step = ["a = layer_norm('n', dense('a', x, h))", "c = c * vector('v') + tanh(a)", "h = sigmoid(linear('b', c)) * c"]
    cell({"type": "cell", "size": 3, "state": ["h", "c"], "step": step}, w, 2, written)
    slstm("sigmoid", 1)
    slstm("exp", 2)


def feed_forward() -> None:
    functions: dict[str, nn.Module] = {
        "sigmoid": nn.Sigmoid(),
        "tanh": nn.Tanh(),
        "relu": nn.ReLU(),
        "leaky_relu": nn.LeakyReLU(),
        "elu": nn.ELU(),
        "selu": nn.SELU(),
        "gelu": nn.GELU(),
        "silu": nn.SiLU(),
        "softplus": nn.Softplus(),
        "softsign": nn.Softsign(),
        "hard_sigmoid": nn.Hardsigmoid(),
        "hard_tanh": nn.Hardtanh(),
        "softmax": nn.Softmax(-1),
        "log_softmax": nn.LogSoftmax(-1),
    }
    x = torch.tensor([[-4, -0.5, 0, 0.7, 3.5]])
    for name, function in functions.items():
        record({"type": name}, {}, [x], function(x))
    stepwise({"type": "leaky_relu", "slope": 0.3}, nn.LeakyReLU(0.3))
    stepwise({"type": "prelu"}, nn.PReLU())
    stepwise({"type": "prelu", "per_channel": True}, nn.PReLU(WIDTH))
    stepwise({"type": "dense", "size": 3}, nn.Linear(WIDTH, 3))
    stepwise({"type": "layer_norm", "epsilon": 0.1}, nn.LayerNorm(WIDTH, 0.1))
    parts = [{"type": "dense", "size": 3, "bias": False}, "tanh", {"type": "dense", "size": 1}]
    stepwise({"type": "chain", "layers": parts}, nn.Sequential(nn.Linear(WIDTH, 3, False), nn.Tanh(), nn.Linear(3, 1)))

    pieces = nn.Linear(WIDTH, 6)
    config = {"type": "maxout", "size": 2, "pieces": 3}
    ragged(config, randomised(pieces), lambda x: pieces(x).view(-1, 3, 2).amax(1))
    road = nn.ModuleDict({"transform": nn.Linear(WIDTH, WIDTH), "gate": nn.Linear(WIDTH, WIDTH)})
    ragged(
        {"type": "highway"}, randomised(road), lambda x: x.lerp(road["transform"](x).relu(), road["gate"](x).sigmoid())
    )

    table, tokens = nn.Embedding(4, 2, padding_idx=1), torch.tensor([[3, 1], [0, 3], [2, 2]])
    config = {"type": "embedding", "classes": 4, "size": 2, "padding_index": 1}
    record(config, randomised(table), [tokens], table(tokens), labels=True)
    record({"type": "one_hot", "classes": 4}, {}, [tokens], functional.one_hot(tokens, 4), labels=True)


def batch_norm(module: nn.Module, x: Tensor, run: Callable[[], Tensor], **more: Any) -> None:
    weights = randomised(module)
    output = run()
    module.eval()
    after = {name: stored(value) for name, value in module.named_buffers() if value.is_floating_point()}
    record({"type": "batch_norm"}, weights, [x], output, statistics=after, test_output=stored(run()), **more)


def across_steps() -> None:
    ragged({"type": "pool", "mode": "mean"}, {}, lambda x: x.mean(0), pooled=True)
    ragged({"type": "pool", "mode": "max"}, {}, lambda x: x.amax(0), pooled=True)
    ragged({"type": "pool", "mode": "last"}, {}, lambda x: x[-1], pooled=True)
    ragged({"type": "reverse"}, {}, lambda x: x.flip(0))

    def convolve(config: Config, module: nn.Conv1d, before: int = 0) -> None:
        config = config | {"type": "conv1d", "size": 2, "kernel": module.kernel_size[0]}
        ragged(config, randomised(module), lambda x: module(functional.pad(x.T, (before, 0))).T)

    convolve({}, nn.Conv1d(WIDTH, 2, 4, padding="same"))
    convolve({"stride": 2}, nn.Conv1d(WIDTH, 2, 3, stride=2, padding=1))
    convolve({"padding": "causal", "dilation": 2}, nn.Conv1d(WIDTH, 2, 3, dilation=2), before=4)
    convolve({"padding": "valid", "stride": 2, "dilation": 2}, nn.Conv1d(WIDTH, 2, 2, stride=2, dilation=2))

    attend = functional.scaled_dot_product_attention
    ragged({"type": "attention"}, {}, attend, inputs=3)
    config = {"type": "attention", "mask_future": True, "scale": 2}
    ragged(config, {}, lambda x: attend(x, x, x, is_causal=True, scale=2))
    w = drawn(key__weight=(3, WIDTH), key__bias=(3,), query__weight=(3, WIDTH), score__weight=(1, 3))

    def additive(query: Tensor, keys: Tensor) -> Tensor:
        hidden = (query @ w["query.weight"].T)[:, None] + keys @ w["key.weight"].T + w["key.bias"]
        return (hidden.tanh() @ w["score.weight"][0]).softmax(-1) @ keys

    ragged({"type": "attention", "score": "additive", "size": 3}, w, additive, inputs=2)

    norm, x = nn.BatchNorm1d(WIDTH), draw(max(LENGTHS), len(LENGTHS), WIDTH)
    real = torch.arange(max(LENGTHS))[:, None] < torch.tensor(LENGTHS)
    batch_norm(norm, x, lambda: torch.zeros_like(x).index_put((real,), norm(x[real])), lengths=LENGTHS)


def images() -> None:
    x = draw(1, 2, 4, 5)
    modules: list[tuple[Config, nn.Module]] = [
        ({"type": "conv2d", "size": 2, "kernel": [2, 3]}, nn.Conv2d(2, 2, (2, 3), padding="same")),
        ({"type": "conv2d", "size": 3, "kernel": 2, "stride": [2, 1], "padding": "valid"}, nn.Conv2d(2, 3, 2, (2, 1))),
        ({"type": "pool2d", "kernel": 2}, nn.MaxPool2d(2)),
        ({"type": "pool2d", "kernel": [3, 2], "stride": 1, "mode": "mean"}, nn.AvgPool2d((3, 2), 1)),
        ({"type": "flatten"}, nn.Flatten()),
    ]
    for config, module in modules:
        record(config, randomised(module), [x], module(x))
    norm, x = nn.BatchNorm2d(2), draw(2, 2, 2, 3)
    batch_norm(norm, x, lambda: norm(x))


def loss(config: Config, width: int, target: Tensor, run: Callable[[Tensor, Tensor], Tensor]) -> None:
    output = (draw(len(target), width) * 2).requires_grad_()
    with torch.enable_grad():
        value = run(output, target)
        (gradient,) = torch.autograd.grad(value, output)
    case = {"loss": config, "output": stored(output), "target": stored(target)}
    losses.append(
        case | {"labels": not target.is_floating_point(), "value": stored(value), "gradient": stored(gradient)}
    )


def all_losses() -> None:
    labels, numbers, shares = torch.tensor([2, -1, 0, 2, 1]), draw(3, 2), [0.5, 2.0, 1.5]
    weighted = {"type": "cross_entropy", "class_weights": shares}
    loss({"type": "cross_entropy"}, 3, labels, nn.CrossEntropyLoss(ignore_index=-1))
    smooth = nn.CrossEntropyLoss(ignore_index=-1, label_smoothing=0.2)
    loss({"type": "cross_entropy", "label_smoothing": 0.2}, 3, labels, smooth)
    loss(weighted, 3, labels, nn.CrossEntropyLoss(torch.tensor(shares), ignore_index=-1))
    smooth = nn.CrossEntropyLoss(torch.tensor(shares), ignore_index=-1, label_smoothing=0.2)
    loss(weighted | {"label_smoothing": 0.2}, 3, labels, smooth)
    binary = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0))
    loss({"type": "binary_cross_entropy", "positive_weight": 3}, 2, numbers.abs(), binary)
    plain = functional.binary_cross_entropy_with_logits
    loss({"type": "binary_cross_entropy"}, 1, torch.tensor([1, 0, 1]), lambda y, t: plain(y[:, 0], t.double()))
    loss({"type": "mse"}, 2, numbers, nn.MSELoss())
    loss({"type": "mae"}, 2, numbers, nn.L1Loss())
    loss({"type": "huber", "delta": 0.8}, 2, numbers, nn.HuberLoss(delta=0.8))
    normal = torch.distributions.Normal
    loss({"type": "gaussian"}, 4, numbers, lambda y, t: -normal(y[:, :2], math.e ** (y[:, 2:] / 2)).log_prob(t).mean())

    def pinball(y: Tensor, target: Tensor) -> Tensor:
        error = target[:, None] - y.view(-1, 2, 2)
        return (error * (torch.tensor([[0.2], [0.7]]) - (error < 0).double())).mean()

    loss({"type": "quantile", "quantiles": [0.2, 0.7]}, 4, numbers, pinball)
    ratio = {"type": "error_to_signal", "pre_emphasis": 0}
    loss(ratio, 2, numbers, lambda y, t: (y - t).square().sum() / (t.square() + 1e-10).sum())

    def student_t(y: Tensor, target: Tensor) -> Tensor:
        location, scale, degrees = y.chunk(3, 1)
        return -torch.distributions.StudentT(2 + functional.softplus(degrees), location, scale.exp()).log_prob(target)

    def negative_binomial(y: Tensor, target: Tensor) -> Tensor:
        mean, dispersion = (y.exp() + 1e-8).chunk(2, 1)
        return -torch.distributions.NegativeBinomial(1 / dispersion, logits=(mean * dispersion).log()).log_prob(target)

    loss({"type": "student_t"}, 6, numbers, lambda y, t: student_t(y, t).mean())
    counts = torch.tensor([[0.0, 1], [3, 0], [12, 40]])
    loss({"type": "negative_binomial"}, 4, counts, lambda y, t: negative_binomial(y, t).mean())


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    for group in (standard_cells, lstm_variants, other_cells, feed_forward, across_steps, images, all_losses):
        group()
    lists = [",\n".join(json.dumps(case, separators=(",", ":")) for case in cases) for cases in (layers, losses)]
    Path(__file__).with_name("pytorch_values.json").write_text(
        f'{{"layers":[\n{lists[0]}],\n"losses":[\n{lists[1]}]}}\n'
    )


if __name__ == "__main__":
    main()
