#!/usr/bin/env python3
"""Times the peers on matrix_workloads.json and prints one JSON line per measurement.

The fastest way counts: a plain scan, a scan that recomputes its states for the gradient, the chunkwise
matrix form that these cells' authors train with, or ONNX Runtime's fused op. `check` compares the ways.
"""

import argparse
import functools
import json
import os
import pathlib
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from peers import Array, Run, Shape, Weights, keep_freed_memory, median_ms, onnxruntime_session

WORKLOADS = json.loads((pathlib.Path(__file__).parent / "matrix_workloads.json").read_text())
MAMBA_STATES = 16

# The functions that the equations need, as PyTorch or JAX has them.
Functions = SimpleNamespace
# One array, or a tuple of them.
State = Any
Values = tuple[Array, ...]
Step = Callable[[State, Values], tuple[State, Array]]
Ways = dict[str, Run]


def part_widths(cell: str, shape: Shape) -> list[int]:
    width = shape["width"]
    return [width, width, MAMBA_STATES, MAMBA_STATES] if cell == "mamba" else [width] * 3 + [shape["heads"]] * 2


def arrays(cell: str, shape: Shape) -> tuple[Array, Weights]:
    """Returns the input and the weights."""
    import numpy as np

    rng, width, wide = np.random.default_rng(0), shape["width"], sum(part_widths(cell, shape))
    sizes = {"w": (width, wide), "b": (wide,)} | ({"a": (width, MAMBA_STATES)} if cell == "mamba" else {})
    return (
        rng.standard_normal((shape["steps"], shape["batch"], width), "float32"),
        {k: (rng.uniform(-1, 1, s) / width**0.5).astype("float32") for k, s in sizes.items()},
    )


def project(xp: Functions, cell: str, shape: Shape, w: Weights, x: Array) -> Values:
    """The work that needs no state. Values with heads are [steps, batch, heads, size]."""
    parts = xp.split(x @ w["w"] + w["b"], part_widths(cell, shape))
    if cell == "mamba":
        t = xp.softplus(parts[1] - 3)
        return t * parts[0], t, parts[2], parts[3]
    q, k, v, a, b = (p.reshape(*x.shape[:2], shape["heads"], -1) for p in parts)
    if cell == "mlstm":
        return q, k / k.shape[-1] ** 0.5, v, a, -xp.softplus(-b - 3)
    q, k = (p / ((p * p).sum(-1)[..., None] + 1e-6) ** 0.5 for p in (q, k))
    return q, k, v, -xp.softplus(-a - 3), xp.sigmoid(b)


def start(xp: Functions, cell: str, shape: Shape) -> State:
    if cell == "mamba":
        return xp.zeros((shape["batch"], MAMBA_STATES, shape["width"]))
    rows, size = (shape["batch"], shape["heads"]), shape["width"] // shape["heads"]
    matrix = xp.zeros((*rows, size, size))
    return (matrix, xp.zeros((*rows, size)), xp.zeros((*rows, 1))) if cell == "mlstm" else matrix


def read(vector: Array, matrix: Array) -> Array:
    return (vector[..., None] * matrix).sum(-2)


def outer(left: Array, right: Array) -> Array:
    return left[..., None] * right[..., None, :]


def flip(matrix: Array) -> Array:
    return matrix.swapaxes(-1, -2)


def one_step(xp: Functions, cell: str, w: Weights) -> Step:
    rates = -xp.exp(w["a"]).T if cell == "mamba" else None

    def mamba(state: State, values: Values) -> tuple[State, Array]:
        u, t, b, c = values
        s = xp.exp(t[:, None] * rates) * state + outer(b, u)
        return s, read(c, s)

    def gated_delta(state: State, values: Values) -> tuple[State, Array]:
        q, k, v, log_decay, beta = values
        s = xp.exp(log_decay)[..., None] * state
        s = s + outer(k, beta * (v - read(k, s)))
        return s, read(q, s)

    def mlstm(state: State, values: Values) -> tuple[State, Array]:
        (c, n, m), (q, k, v, i, log_f) = state, values
        top = xp.maximum(log_f + m, i)
        keep, write = xp.exp(log_f + m - top), xp.exp(i - top)
        c, n = keep[..., None] * c + outer(write * k, v), keep * n + write * k
        return (c, n, top), read(q, c) / xp.maximum(abs((q * n).sum(-1)[..., None]), xp.exp(-top))

    return {"mamba": mamba, "gated_delta": gated_delta, "mlstm": mlstm}[cell]


def stepwise(xp: Functions, cell: str, shape: Shape, w: Weights, x: Array, **how: int) -> Array:
    values = project(xp, cell, shape, w, x)
    return xp.scan(one_step(xp, cell, w), start(xp, cell, shape), values, **how).reshape(x.shape)


def chunkwise(xp: Functions, cell: str, shape: Shape, w: Weights, x: Array, chunk: int) -> Array:
    """Each chunk of steps as a few matrix products. Values are [chunks, batch, heads, chunk, size]."""
    q, k, v, a, b = (
        p.reshape(-1, chunk, *p.shape[1:]).swapaxes(1, 2).swapaxes(2, 3) for p in project(xp, cell, shape, w, x)
    )
    earlier = xp.tri(chunk, 0)
    if cell == "gated_delta":
        g = a.cumsum(-2)
        decay = xp.exp(xp.where(earlier, g - flip(g), -1e30))
        mix = xp.unit_lower_inverse(xp.where(xp.tri(chunk, -1), (b * k) @ flip(k) * decay, 0.0))
        last = g[..., -1:, :]
        values = (
            mix @ (b * v),
            mix @ (b * xp.exp(g) * k),
            q * xp.exp(g),
            q @ flip(k) * decay,
            flip(k * xp.exp(last - g)),
            xp.exp(last),
        )

        def body(state: State, values: Values) -> tuple[State, Array]:
            u, erase, query, within, keys, keep = values
            fresh = u - erase @ state
            return keep * state + keys @ fresh, query @ state + within @ fresh
    else:
        g = b.cumsum(-2)
        logs = xp.where(earlier, g - flip(g) + flip(a), -1e30)
        values = (q, k, v, g, logs, q @ flip(k))

        def body(state: State, values: Values) -> tuple[State, Array]:
            (c, n, m), (q, k, v, g, logs, scores) = state, values
            top = xp.maximum(g + m[..., None], xp.amax(logs))
            weights, keep = xp.exp(logs - top), xp.exp(g + m[..., None] - top)
            within, keys = weights * scores, k * weights[..., -1, :, None]
            norm = within.sum(-1)[..., None] + keep * (q @ n[..., None])
            y = (within @ v + keep * (q @ c)) / xp.maximum(abs(norm), xp.exp(-top))
            return (keep[..., -1:, :] * c + flip(keys) @ v, keep[..., -1, :] * n + keys.sum(-2), top[..., -1, :]), y

    return xp.scan(body, start(xp, cell, shape), values).swapaxes(2, 3).swapaxes(1, 2).reshape(x.shape)


def torch_peer(cell: str, shape: Shape, mode: str, args: argparse.Namespace) -> Ways:
    import torch

    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)

    def scan(body: Step, state: State, values: Values) -> Array:
        outputs = []
        for elements in zip(*(v.unbind(0) for v in values), strict=True):
            state, y = body(state, elements)
            outputs.append(y)
        return torch.stack(outputs)

    xp = Functions(
        exp=torch.exp,
        sigmoid=torch.sigmoid,
        maximum=torch.maximum,
        where=torch.where,
        zeros=torch.zeros,
        scan=scan,
        softplus=torch.nn.functional.softplus,
        split=lambda z, widths: z.split(widths, -1),
        amax=lambda m: m.amax(-1, True),
        tri=lambda n, k: torch.ones(n, n, dtype=torch.bool).tril(k),
        unit_lower_inverse=lambda m: torch.linalg.solve_triangular(
            m, torch.eye(m.shape[-1]), upper=False, unitriangular=True
        ),
    )
    x, w = arrays(cell, shape)
    x, w = torch.from_numpy(x).requires_grad_(), {k: torch.from_numpy(v).requires_grad_() for k, v in w.items()}

    def run(form: Callable, **how: int) -> Array:
        with torch.set_grad_enabled(mode == "train"):
            y = form(xp, cell, shape, w, x, **how)
            return torch.autograd.grad(y.square().mean(), [x, *w.values()])[0] if mode == "train" else y

    if cell == "mamba":
        return {"scan": lambda: run(stepwise)}
    return {f"chunks of {n}": functools.partial(run, chunkwise, chunk=n) for n in (16, 32, 64)}


def jax_peer(cell: str, shape: Shape, mode: str, args: argparse.Namespace) -> Ways:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    import jax.numpy as jnp
    import numpy as np

    def scan(body: Step, state: State, values: Values, recompute: int = 0) -> Array:
        if not recompute:
            return jax.lax.scan(body, state, values)[1]
        piece = jax.checkpoint(lambda state, values: jax.lax.scan(jax.checkpoint(body), state, values))
        return jax.lax.scan(piece, state, tuple(v.reshape(-1, recompute, *v.shape[1:]) for v in values))[1]

    def unit_lower_inverse(m: Array) -> Array:
        # By doubling: (I + M)^-1 = (I - M)(I + M^2)(I + M^4)...
        inverse, power = jnp.eye(m.shape[-1]) - m, m
        for _ in range(m.shape[-1].bit_length() - 2):
            power = power @ power
            inverse = inverse + inverse @ power
        return inverse

    xp = Functions(
        exp=jnp.exp,
        sigmoid=jax.nn.sigmoid,
        maximum=jnp.maximum,
        where=jnp.where,
        zeros=jnp.zeros,
        scan=scan,
        softplus=jax.nn.softplus,
        split=lambda z, widths: jnp.split(z, np.cumsum(widths)[:-1], -1),
        amax=lambda m: m.max(-1, keepdims=True),
        tri=lambda n, k: jnp.tri(n, k=k, dtype=bool),
        unit_lower_inverse=unit_lower_inverse,
    )
    x, w = jax.tree.map(jnp.asarray, arrays(cell, shape))

    def way(form: Callable, **how: int) -> Run:
        def forward(w: Weights, x: Array) -> Array:
            return form(xp, cell, shape, w, x, **how)

        compiled = jax.jit(jax.grad(lambda w, x: (forward(w, x) ** 2).mean(), (0, 1)) if mode == "train" else forward)
        if mode == "train":
            return lambda: jax.block_until_ready(compiled(w, x))[1]
        return lambda: jax.block_until_ready(compiled(w, x))

    ways = {"scan": way(stepwise, recompute=16 if mode == "train" else 0)}
    return ways if cell == "mamba" else ways | {f"chunks of {n}": way(chunkwise, chunk=n) for n in (16, 32)}


def onnxruntime_peer(cell: str, shape: Shape, mode: str, args: argparse.Namespace) -> Ways:
    if mode != "infer" or cell != "gated_delta":
        return {}
    import numpy as np
    import onnx.parser

    x, w = arrays(cell, shape)
    x, heads = np.ascontiguousarray(x.swapaxes(0, 1)), shape["heads"]
    ends = np.cumsum(part_widths(cell, shape))[:-1]
    constants = {"three": np.float32(3), "apart": np.array([0, 0, heads, -1]), "joined": np.array([0, 0, -1])}
    for name, matrix, bias in zip("qkvab", np.split(w["w"], ends, 1), np.split(w["b"], ends), strict=True):
        constants |= {f"w{name}": matrix.copy(), f"b{name}": bias}
    lines = [f"p{n} = MatMul(x, w{n}) {n} = Add(p{n}, b{n})" for n in "qkvab"]
    lines += [f"h{n} = Reshape({n}, apart) u{n} = LpNormalization(h{n}) n{n} = Reshape(u{n}, joined)" for n in "qk"]
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
        layer (float{list(x.shape)} x) => (float{list(x.shape)} y) {{ {" ".join(lines)}
        shifted = Add(a, three) decay = Sigmoid(shifted) g = Log(decay) beta = Sigmoid(b)
        y, state = com.microsoft.LinearAttention<q_num_heads = {heads}, kv_num_heads = {heads}, scale = 1.0>
            (nq, nk, v, "", g, beta) }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    runtime = onnxruntime_session(model.SerializeToString(), args.threads)
    return {"fused op": lambda: runtime.run(None, {"x": x})[0].swapaxes(0, 1)}


PEERS = {"torch": torch_peer, "jax": jax_peer, "onnxruntime": onnxruntime_peer}


def check(args: argparse.Namespace) -> None:
    """Holds every way's output, and its gradient of the input, to those of JAX's scan."""
    import numpy as np

    shape = {"steps": 128, "batch": 3, "width": 32, "heads": 2}
    for cell in args.cells:
        for mode in args.modes:
            expected = np.asarray(jax_peer(cell, shape, mode, args)["scan"]())
            for name, peer in PEERS.items():
                for way, run in peer(cell, shape, mode, args).items():
                    error = abs(np.asarray(run()) - expected).max() / abs(expected).max()
                    print(f"{cell} {mode} {name} {way}: {error:.1e}")
                    assert error < 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=[*PEERS, "check"])
    parser.add_argument("--cells", nargs="+", default=list(WORKLOADS["cells"]))
    parser.add_argument("--shapes", nargs="+", default=list(WORKLOADS["shapes"]))
    parser.add_argument("--modes", nargs="+", default=["train", "infer"])
    parser.add_argument(
        "--threads", type=int, default=len(os.sched_getaffinity(0)), help="JAX ignores this: use taskset for it"
    )
    parser.add_argument("--seconds", type=float, default=0.4, help="per measurement")
    args = parser.parse_args()
    if args.peer == "check":
        check(args)
        return
    keep_freed_memory()
    for name in args.shapes:
        shape = WORKLOADS["shapes"][name]
        for cell in args.cells:
            for mode in args.modes:
                ways = PEERS[args.peer](cell, shape, mode, args) if shape.get("only", mode) == mode else {}
                if ways:
                    ms, way = min((median_ms(run, args.seconds), way) for way, run in ways.items())
                    row = {"peer": args.peer, "cell": cell, "shape": name, "mode": mode, "ms": round(ms, 3), "way": way}
                    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
