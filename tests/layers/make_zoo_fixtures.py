"""Writes zoo_values.json: the outputs and gradients that other implementations give for the layers of the zoo.

Run it by hand, with torch, transformers, ncps, snntorch, rwkv and keras installed, and without xlstm and fla, to which
transformers would hand its work. Each sequence goes through alone, without padding. The gradients are of the sum of the
output's elements, each times the cosine of its position.
"""

import importlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ |= {"KERAS_BACKEND": "torch", "RWKV_V7_ON": "1", "RWKV_JIT_ON": "0"}

import keras
import ncps.torch
import snntorch
import snntorch.surrogate
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.mamba.modeling_mamba import MambaMixer
from transformers.models.mamba2.modeling_mamba2 import Mamba2Mixer
from transformers.models.olmo_hybrid.modeling_olmo_hybrid import OlmoHybridGatedDeltaNet
from transformers.models.recurrent_gemma.modeling_recurrent_gemma import RecurrentGemmaRecurrentBlock
from transformers.models.xlstm.modeling_xlstm import xLSTMLayer

Config = dict[str, Any]
Weights = dict[str, Tensor]
LENGTHS = [3, 6]
SIZE = 4

cases: list[Config] = []


def draw(*shape: int) -> Tensor:
    """Short numbers keep the file small."""
    return torch.round(torch.rand(shape) * 2 - 1, decimals=2)


def stored(x: Tensor) -> Config:
    return {"shape": list(x.shape), "values": [round(value, 6) for value in x.flatten().tolist()]}


def drawn(shapes: dict[str, tuple[int, ...]]) -> Weights:
    return {name: draw(*shape).requires_grad_() for name, shape in shapes.items()}


def floating_state(module: nn.Module) -> Weights:
    return {name: value for name, value in module.state_dict(keep_vars=True).items() if value.is_floating_point()}


def randomised(module: nn.Module) -> Weights:
    for parameter in module.parameters():
        parameter.data.copy_(draw(*parameter.shape))
    return floating_state(module)


def sequences(*shape: int) -> Tensor:
    return draw(max(LENGTHS), len(LENGTHS), *shape)


def record(config: Config, weights: Weights, run: Callable[..., Tensor], inputs: Sequence[Tensor] = ()) -> Tensor:
    """`run` maps the inputs of one sequence, each [steps, ...], to its output."""
    inputs = [x.requires_grad_() for x in inputs or [sequences(SIZE)]]
    rows = [run(*(x[:length, row] for x in inputs)) for row, length in enumerate(LENGTHS)]
    output = nn.utils.rnn.pad_sequence(rows)
    sources = {f"input {i}": x for i, x in enumerate(inputs)}
    sources |= {name: value for name, value in weights.items() if value.requires_grad}
    objective = output.flatten() @ torch.arange(output.numel()).cos()
    gradients = torch.autograd.grad(objective, list(sources.values()))
    cases.append(
        {
            "layer": config,
            "weights": {name: stored(value) for name, value in weights.items()},
            "inputs": [stored(x) for x in inputs],
            "output": stored(output),
            "gradients": {name: stored(value) for name, value in zip(sources, gradients, strict=True)},
        }
    )
    return output


def batch_first(config: Config, module: nn.Module) -> None:
    record(config | {"size": SIZE}, randomised(module), lambda x: module(x[None])[0])


def state_spaces() -> None:
    mamba = transformers.MambaConfig(hidden_size=SIZE, state_size=3)
    batch_first({"type": "mamba", "state_size": 3}, MambaMixer(mamba, 0))
    mamba = transformers.MambaConfig(
        hidden_size=SIZE, state_size=2, expand=1, conv_kernel=2, time_step_rank=2, use_bias=True
    )
    batch_first(
        {"type": "mamba", "state_size": 2, "expand": 1, "kernel": 2, "rank": 2, "bias": True}, MambaMixer(mamba, 0)
    )
    for heads, groups, bias in [(2, 1, False), (4, 2, True)]:
        mamba2 = transformers.Mamba2Config(
            hidden_size=SIZE, state_size=2, num_heads=heads, head_dim=8 // heads, n_groups=groups, use_bias=bias
        )
        mamba2.chunk_size = 4
        config = {"type": "mamba2", "state_size": 2, "heads": heads, "groups": groups, "bias": bias}
        batch_first(config, Mamba2Mixer(mamba2, 0))


def mlstm(config: Config, **options: Any) -> None:
    settings = transformers.xLSTMConfig(
        hidden_size=6, num_heads=2, mode="train", chunk_size=3, autocast_kernel_dtype="float32", **options
    )
    module = xLSTMLayer(settings)
    config = config | {"type": "mlstm", "size": 6, "heads": 2}
    record(config, randomised(module), lambda x: module(x[None])[0][0], [sequences(6)])


def gated_delta(config: Config, keys: int, values: int, kernel: int) -> None:
    settings = transformers.OlmoHybridConfig(
        hidden_size=SIZE,
        num_attention_heads=2,
        linear_key_head_dim=keys,
        linear_value_head_dim=values,
        linear_conv_kernel_dim=kernel,
        linear_allow_neg_eigval=config.get("negative_eigenvalues", False),
    )
    batch_first(config | {"type": "gated_delta", "heads": 2}, OlmoHybridGatedDeltaNet(settings, 0))


def rwkv7(first_block: bool) -> None:
    # The package asks for TorchScript, which its equations do not need, and which PyTorch has dropped.
    torch.jit.script = torch.jit.script_method = lambda function: function
    time_mix = importlib.import_module("rwkv.model").RWKV_x070_TMix_one
    heads, size = 2, 6
    vectors = ["x_r", "x_w", "x_k", "x_v", "x_a", "x_g", "w0", "a0", "v0", "k_k", "k_a"]
    matrices = ["receptance.weight", "key.weight", "value.weight", "output.weight"]
    shapes: dict[str, tuple[int, ...]] = {name: (1, 1, size) for name in vectors}
    shapes |= {name: (size, size) for name in matrices}
    for name, rank in {"w": 2, "a": 1, "v": 1, "g": 3}.items():
        shapes |= {f"{name}1": (size, rank), f"{name}2": (rank, size)}
    w = drawn(shapes | {"r_k": (heads, size // heads), "ln_x.weight": (size,), "ln_x.bias": (size,)})

    def run(x: Tensor, first_values: Tensor | None = None) -> Tensor:
        named = {name: w[name].flatten() for name in [*vectors, "r_k"]}
        named |= {name: value for name, value in w.items() if name[-1] in "12"}
        named |= {short: w[name].T for short, name in zip(["R_", "K_", "V_", "O_"], matrices, strict=True)}
        named |= {"ln_w": w["ln_x.weight"], "ln_b": w["ln_x.bias"]}
        previous, state, outputs = torch.zeros(size), torch.zeros(heads, size // heads, size // heads), []
        for step, row in enumerate(x):
            values = None if first_values is None else first_values[step]
            output, previous, state, values = time_mix(
                0 if first_block else 1, heads, size // heads, row, previous, values, state, **named
            )
            outputs.append(torch.cat([output, values]) if first_block else output)
        return torch.stack(outputs)

    config = {"type": "rwkv7", "size": size, "heads": heads, "decay_rank": 2, "rate_rank": 1, "gate_rank": 3}
    if first_block:
        used = {name: w[name] for name in w if name not in ("v0", "v1", "v2")}
        record(config | {"gives_values": True}, used, run, [sequences(size)])
    else:
        record(config | {"value_rank": 1}, w, run, [sequences(size), sequences(size)])


def griffin() -> None:
    """The unit alone, and the whole block, which also takes a depthwise convolution and a product."""
    settings = transformers.RecurrentGemmaConfig(
        hidden_size=SIZE, lru_width=SIZE, num_attention_heads=2, hidden_activation="gelu"
    )
    block = RecurrentGemmaRecurrentBlock(settings, 0)
    unit = {"type": "rg_lru", "size": SIZE, "heads": 2}

    def positions(x: Tensor) -> Tensor:
        return torch.arange(len(x))[None]

    record(unit, randomised(block.rg_lru), lambda x: block.rg_lru(x[None], positions(x))[0])
    layers = [
        {"type": "dense", "name": "linear_y", "size": SIZE, "activation": "gelu"},
        {"type": "dense", "name": "linear_x", "size": SIZE, "inputs": "input"},
        {"type": "conv1d", "name": "conv_1d", "size": SIZE, "groups": SIZE, "kernel": 4, "padding": "causal"},
        unit,
        {"type": "multiply", "inputs": ["rg_lru", "linear_y"]},
        {"type": "dense", "name": "linear_out", "size": SIZE},
    ]
    config = {"type": "block", "layers": layers}
    record(config, randomised(block), lambda x: block(x[None], positions(x), None, use_cache=False)[0][0])


def lru(width: int) -> None:
    """The paper's equations, in complex numbers."""
    shapes: dict[str, tuple[int, ...]] = {"nu_log": (3,), "theta_log": (3,), "gamma_log": (3,)}
    shapes |= {"B_re": (3, width), "B_im": (3, width), "C_re": (SIZE, 3), "C_im": (SIZE, 3)}
    w = drawn(shapes | {"D": (SIZE,) if width == SIZE else (SIZE, width)})

    def run(x: Tensor) -> Tensor:
        eigenvalues = torch.complex(-w["nu_log"].exp(), w["theta_log"].exp()).exp()
        written = x.cfloat() @ torch.complex(w["B_re"], w["B_im"]).T * w["gamma_log"].exp()
        h = torch.stack([sum(eigenvalues ** (t - s) * written[s] for s in range(t + 1)) for t in range(len(x))])
        return (h @ torch.complex(w["C_re"], w["C_im"]).T).real + x @ (w["D"].diag() if width == SIZE else w["D"].T)

    record({"type": "lru", "size": SIZE, "state_size": 3}, w, run, [sequences(width)])


def cfc(config: Config, **options: Any) -> None:
    module = ncps.torch.CfC(2, 3, **options)

    def run(x: Tensor, elapsed: Tensor | None = None) -> Tensor:
        return module(x[None], timespans=None if elapsed is None else elapsed.T)[0][0]

    inputs = [sequences(2), sequences(1).abs()] if config.get("timed") else [sequences(2)]
    record(config | {"type": "cfc", "size": 3}, randomised(module), run, inputs)


def lif(config: Config, neurons: nn.Module) -> None:
    fc = nn.Linear(2, SIZE)
    weights = {f"fc.{name}": value for name, value in randomised(fc).items()}
    if config.get("recurrent"):
        randomised(neurons.recurrent)

    def run(x: Tensor) -> Tensor:
        spikes, potential, outputs = torch.zeros(1, SIZE), torch.zeros(1, SIZE), []
        for current in fc(x[:, None]):
            states = (spikes, potential) if config.get("recurrent") else (potential,)
            spikes, potential = neurons(current, *states)
            outputs.append(spikes)
        return torch.cat(outputs)

    output = record(config | {"type": "lif", "size": SIZE}, weights | floating_state(neurons), run, [sequences(2) * 2])
    assert 4 <= output.count_nonzero() < SIZE * sum(LENGTHS) - 4, "the neurons must fire at some steps only"


def spiking() -> None:
    lif({}, snntorch.Leaky(0.9))
    learned = {"learn": ["beta", "threshold"], "per_unit": True, "surrogate": "fast_sigmoid", "slope": 5}
    options = {"learn_beta": True, "learn_threshold": True, "spike_grad": snntorch.surrogate.fast_sigmoid(5)}
    lif(learned, snntorch.Leaky(torch.tensor([0.5, 0.8, 0.95, 1.2]), torch.tensor([0.3, 0.5, 0.7, 0.9]), **options))
    for reset in ("zero", "none"):
        lif({"reset": reset, "learn": "beta"}, snntorch.Leaky(0.8, 0.4, learn_beta=True, reset_mechanism=reset))
    for reset in ("subtract", "zero"):
        neurons = snntorch.RLeaky(0.8, threshold=0.4, linear_features=SIZE, reset_mechanism=reset)
        neurons.graded_spikes_factor.fill_(1.5)
        lif({"reset": reset, "recurrent": True}, neurons)


def conv_lstm() -> None:
    w = drawn({"conv_ih.weight": (4, 2, 3, 2), "conv_hh.weight": (4, 1, 3, 2), "conv_ih.bias": (4,)})
    module = keras.layers.ConvLSTM2D(1, (3, 2), padding="same", return_sequences=True)
    module.build((1, None, 3, 2, 2))

    def run(x: Tensor) -> Tensor:
        theirs = [value.permute(2, 3, 1, 0) if value.dim() == 4 else value for value in w.values()]
        return module.stateless_call(theirs, module.non_trainable_variables, x.movedim(1, -1)[None])[0][0].movedim(
            -1, 1
        )

    record({"type": "conv_lstm", "size": 1, "kernel": [3, 2]}, w, run, [sequences(2, 3, 2)])


def convolution(config: Config, module: nn.Conv1d, before: int = 0) -> None:
    config = config | {"type": "conv1d", "size": module.out_channels, "kernel": 3, "groups": module.groups}
    record(config, randomised(module), lambda x: module(functional.pad(x.T, (before, 0))).T)


def around_cells() -> None:
    norm = nn.RMSNorm(SIZE, 0.1)
    record({"type": "rms_norm", "epsilon": 0.1}, randomised(norm), norm)
    record({"type": "multiply"}, {}, lambda a, b, c: a * b * c, [sequences(2) for _ in range(3)])
    convolution({"padding": "causal", "dilation": 2}, nn.Conv1d(SIZE, 6, 3, dilation=2, groups=2), before=4)
    convolution({"stride": 2}, nn.Conv1d(SIZE, 2 * SIZE, 3, stride=2, padding=1, groups=SIZE))
    convolution({"padding": "valid"}, nn.Conv1d(SIZE, SIZE, 3, groups=SIZE))

    copies = nn.ModuleList(nn.ModuleDict({"dense": nn.Linear(4, 2)}) for _ in range(3))

    def run(x: Tensor, context: Tensor) -> Tensor:
        for copy in copies:
            x = x + copy["dense"](torch.cat([x, context], -1))
        return x

    layers = [{"type": "concatenate", "inputs": ["input", "input_2"]}, {"type": "dense", "size": 2}, "skip"]
    repeat = {"type": "repeat", "name": "copies", "times": 3, "layers": layers, "inputs": ["input", "input_2"]}
    weights = {f"copies.{name}": value for name, value in randomised(copies).items()}
    record({"type": "block", "layers": [repeat]}, weights, run, [sequences(2), sequences(2)])


def language_model() -> Config:
    settings = transformers.MambaConfig(vocab_size=5, hidden_size=SIZE, state_size=3, num_hidden_layers=2)
    model = transformers.MambaForCausalLM(settings).eval()
    weights = randomised(model)
    tokens = [3, 0, 4, 4, 1, 2, 0, 3, 1]
    return {
        "weights": {name: stored(value) for name, value in weights.items()},
        "tokens": tokens,
        "logits": stored(model(torch.tensor([tokens])).logits[0]),
    }


def main() -> None:
    torch.manual_seed(0)
    state_spaces()
    mlstm({"key_size": 2}, qk_dim_factor=0.67)
    mlstm(
        {"value_size": 4, "gate_cap": 2, "bias": True},
        qk_dim_factor=1.0,
        v_dim_factor=1.34,
        gate_soft_cap=2.0,
        use_bias=True,
    )
    gated_delta({}, 2, 2, 4)
    gated_delta({"key_size": 3, "value_size": 4, "kernel": 2, "negative_eigenvalues": True}, 3, 4, 2)
    rwkv7(first_block=True)
    rwkv7(first_block=False)
    griffin()
    lru(SIZE)
    lru(2)
    cfc({"backbone": [4], "timed": True}, backbone_units=4)
    cfc({"backbone": [], "timed": True, "mode": "pure"}, backbone_layers=0, mode="pure")
    varied = {"mode": "no_gate", "activation": "silu", "mixed_memory": True}
    cfc({"backbone": [2, 2]} | varied, backbone_units=2, backbone_layers=2, **varied)
    spiking()
    conv_lstm()
    around_cells()
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    model = json.dumps(language_model(), separators=(",", ":"))
    Path(__file__).with_name("zoo_values.json").write_text(
        f'{{"lengths":{LENGTHS},"layers":[\n{lines}],\n"MambaForCausalLM":{model}}}\n'
    )


if __name__ == "__main__":
    main()
