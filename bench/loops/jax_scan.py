#!/usr/bin/env python3
"""Times the scan h = tanh(w h + x) with its gradient in JAX, and prints JSON lines as gyre-bench-loops does."""

import argparse
import json
import timeit

import jax
import jax.numpy as jnp
import numpy as np

REPEATS = 7


def loss(w: jax.Array, xs: jax.Array) -> jax.Array:
    def step(h: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        h = jnp.tanh(w * h + x)
        return h, h

    return jax.lax.scan(step, jnp.float32(0), xs)[1].mean()


def measure(steps: int) -> dict[str, object]:
    run = jax.jit(jax.value_and_grad(loss, argnums=(0, 1)))
    w = jnp.float32(0.9)
    xs = jnp.asarray(0.25 + np.sin(np.arange(steps)), dtype=jnp.float32)
    value, (dw, _) = jax.block_until_ready(run(w, xs))
    seconds = min(timeit.repeat(lambda: jax.block_until_ready(run(w, xs)), number=1, repeat=REPEATS))
    return {"system": "jax", "case": "scan", "steps": steps, "seconds": seconds, "loss": float(value), "dw": float(dw)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="*", default=[10_000, 100_000, 1_000_000, 10_000_000])
    for steps in parser.parse_args().steps:
        print(json.dumps(measure(steps)), flush=True)


if __name__ == "__main__":
    main()
