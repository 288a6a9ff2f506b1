"""The models that the exports are compared on. Together they hold every layer."""

import json
from dataclasses import dataclass, field

from workspace import manual_blocks

RECURRENT_OPS = ("LSTM", "GRU", "RNN", "Loop", "If")
ACTIVATIONS = [
    "identity",
    "sigmoid",
    "tanh",
    "relu",
    "leaky_relu",
    "elu",
    "selu",
    "gelu",
    "silu",
    "softplus",
    "softsign",
    "hard_sigmoid",
    "hard_tanh",
    "softmax",
    "log_softmax",
    "prelu",
]


@dataclass
class Case:
    model: list
    # The recurrent ops that the file must hold, in alphabetical order.
    # For peepholes, an LSTM op on constants decides an If.
    ops: str = ""
    causal: bool = True
    # For `Workspace.train`.
    options: dict = field(default_factory=dict)


def layer(type, **options):
    return {"type": type} | options


def case(*layers, ops="", causal=True, **options):
    return Case([*layers, "dense"], ops, causal, options)


def cell(type, op, **options):
    causal = not (options.get("bidirectional") or options.get("reverse"))
    target = "row" if options.get("output") == "last" else "steps"
    return case(layer(type, size=5, **options), ops=op, causal=causal, target=target)


def side_by_side(*layers, **options):
    branches = [branch | {"name": f"branch{i}", "inputs": "input"} for i, branch in enumerate(layers)]
    return case(*branches, layer("concatenate", inputs=[branch["name"] for branch in branches]), **options)


def from_gallery(word, **options):
    """The cell of the manual's gallery that has `word` in it, made small."""
    (block,) = (block for block in manual_blocks("gallery.md", "json") if word in block)
    return json.loads(block) | {"size": 8} | options


SITE = {"inputs": ["input", "site"], "static": "site"}
BY_SEGMENTS = [layer("segments", steps=3), layer("gru", size=4, output="last")]
EVERY_FUNCTION = [
    "a = dense('a', x, h)",
    "b = sin(a) + cos(a) * erf(a) + log1p(abs(a)) - log(1 + square(a)) + sqrt(exp(-abs(a))) + rsqrt(2 + a * a)",
    "c = clamp(minimum(b, c), -1, 1) / 2 + maximum(a, 0) / 4 + sign(sum(x)) * pow(1 + abs(a), 0.3) + floor(sum(x)) / 9",
    "h = tanh(layer_norm('n', b) + vector('v') * mean(c) + select(sum(x) > 0, c, batch_norm('m', a))) / 2",
]
MATRICES = {
    "state": {"h": ["heads", 2], "S": ["heads", 2, 2]},
    "step": [
        "h = tanh(dense('h', h, previous(x)[1:]) + split_heads(site) + h @ S)",
        "S = transpose(S) @ matrix_exp([[-1, 1], [-1, -1]]) + outer(h, rms_norm('n', h)) @ softmax(S) / 4",
        "penalty h ^ 2",
    ],
}

CASES = {
    "rnn": cell("rnn", "RNN"),
    "rnn_relu": cell("rnn", "RNN RNN", activation="relu", bidirectional=True),
    "rnn_last": cell("rnn", "RNN RNN", bidirectional=True, output="last", initial_state="learned"),
    "without_biases": case(
        *(layer(type, size=4, bias=False) for type in ("rnn", "lstm", "gru")),
        layer("gru", size=4, bias=False, reset="before"),
        ops="GRU GRU LSTM RNN",
    ),
    "rnn_softsign": cell("rnn", "Loop", activation="softsign"),
    "lstm": cell("lstm", "LSTM LSTM", layers=2, dropout=0.2, recurrent_dropout=0.2),
    "lstm_both_ways": cell("lstm", "If If LSTM LSTM", bidirectional=True, peepholes=True),
    "lstm_peepholes": cell("lstm", "If LSTM", peepholes=True, initial_state="learned"),
    "lstm_last": cell("lstm", "LSTM LSTM", bidirectional=True, output="last", initial_state="learned"),
    "lstm_of_one_unit": case(layer("lstm", size=1, peepholes=True), ops="If LSTM"),
    "lstm_projection": cell("lstm", "Loop", projection=3, reverse=True),
    "lstm_layer_norm": case(layer("lstm", size=16, layer_norm=True), ops="Loop"),
    "lstm_states": cell("lstm", "Loop", output="states"),
    "lstm_zoneout": cell("lstm", "Loop", zoneout=0.2),
    "gru": cell("gru", "GRU", initial_state="learned"),
    "gru_last": cell("gru", "GRU", output="last"),
    "gru_both_ways": cell("gru", "GRU GRU GRU GRU", bidirectional=True, layers=2),
    "gru_reset_before": cell("gru", "GRU", reset="before"),
    "gru_reset_before_last": cell("gru", "GRU", reset="before", reverse=True, output="last", initial_state="learned"),
    "min_gru": cell("min_gru", "Loop Loop", bidirectional=True, output="last"),
    "slstm": case(layer("slstm", size=6, heads=2), ops="Loop"),
    "cell": cell(
        "cell",
        "Loop",
        step=["f = sigmoid(dense('f', x, h))", "h = (1 - f) * h + f * tanh(dense('c', x, f * h))"],
        initial_state="learned",
    ),
    "cell_of_every_function": cell("cell", "Loop", state=["h", "c"], step=EVERY_FUNCTION),
    "cell_that_is_standard": cell("cell", "RNN", step=["h = tanh(linear('a', h) + dense('b', x))"]),
    "cell_gated_delta": case(from_gallery("'rate'", heads=2, initial_state="learned"), ops="Loop"),
    "cell_mlstm_last": case(from_gallery("log_f", heads=2, output="last"), ops="Loop Loop", target="row"),
    "cell_mamba": case(from_gallery("dt_low"), ops="Loop"),
    "cell_of_heads_and_fixed_values": case(
        layer("cell", size=4, heads=2, inputs=["input", "site"], arguments=["x", "site"], **MATRICES),
        ops="Loop",
        data={"inputs": ["input", "site"], "static": "site"},
    ),
    "nearly_standard_cell": cell("nearly_rnn", "Loop"),
    "mamba": case(
        layer("repeat", times=2, layers=["rms_norm", layer("mamba", size=3, state_size=4), "skip"]), ops="Loop Loop"
    ),
    "mamba2": case(layer("mamba2", size=4, heads=4, groups=2, state_size=3), ops="Loop"),
    "mlstm": case(layer("mlstm", size=16, heads=2, key_size=3), ops="Loop"),
    "gated_delta": case(layer("gated_delta", size=16, heads=2, key_size=4), ops="Loop"),
    "rwkv7": case(layer("rwkv7", size=16, heads=2, decay_rank=2, rate_rank=2, gate_rank=2), ops="Loop"),
    "rg_lru": case(layer("rg_lru", size=6, heads=2), ops="Loop"),
    "lru": cell("lru", "Loop", state_size=4, min_radius=0.5, max_radius=0.95),
    "cfc": case(
        layer("dense", name="elapsed", size=1, activation="softplus"),
        layer("cfc", size=5, backbone=6, timed=True, inputs=["input", "elapsed"]),
        ops="Loop",
    ),
    "lif": cell("lif", "Loop", recurrent=True, learn=["beta", "threshold"]),
    "conv_lstm": case(
        layer("dense", size=12), layer("reshape", shape=[2, 2, 3]), layer("conv_lstm", size=2), "flatten", ops="Loop"
    ),
    "given_state": case(
        layer("dense", name="start", size=5, inputs="site"),
        layer("lstm", size=5, inputs=["input", "start", "start"]),
        ops="LSTM",
        data=SITE,
    ),
    "repeated_vector": case(
        layer("gru", size=4, output="last"),
        layer("lstm", size=4, steps=3),
        layer("pool", mode="mean"),
        ops="GRU Loop",
        target="row",
    ),
    "activations": side_by_side(*map(layer, ACTIVATIONS)),
    "feed_forward": side_by_side(
        layer("maxout", size=4),
        layer("penalty", l1=0.01),
        *map(layer, ["bias", "highway", "dropout", "layer_norm", "batch_norm"]),
    ),
    "groups": case(
        layer("block", name="residual", layers=[layer("gru", size=3), "skip"]),
        layer("shared", name="again", layer="residual"),
        layer("chain", name="group", layers=[layer("dense", size=3), "tanh"]),
        layer("add", inputs=["group", "again"]),
        ops="GRU GRU",
    ),
    "embedding": case(layer("embedding", size=4), layer("lstm", size=4), ops="LSTM", inputs="words", target="tags"),
    "spelling": case(
        layer("embedding", name="words", size=3),
        layer("spelling", size=3, inputs="characters"),
        layer("concatenate", inputs=["words", "spelling"]),
        ops="LSTM LSTM",
        inputs="words",
        target="tags",
        data={"type": "tagged", "characters": 6},
    ),
    "one_hot": case("one_hot", layer("pool", mode="max"), causal=False, inputs="words", target="label"),
    "attention": side_by_side(layer("attention"), layer("attention", score="additive", size=2), causal=False),
    "attention_to_the_past": case(layer("attention", size=4, mask_future=True), causal=False),
    "attention_for_one_query": case(
        layer("gru", name="query", size=3, output="last"),
        layer("attention", inputs=["query", "input"]),
        ops="GRU",
        causal=False,
        target="row",
    ),
    "conv1d_causal": case(layer("conv1d", size=4, kernel=3, dilation=2, padding="causal")),
    "conv1d_in_groups": case(
        layer("conv1d", size=6, kernel=2, groups=3, padding="causal"),
        layer("conv1d", name="pairs", size=4, kernel=2, groups=2, padding="causal"),
        layer("conv1d", name="depthwise", size=4, kernel=3, groups=4, padding="causal"),
        layer("multiply", inputs=["pairs", "depthwise"]),
    ),
    "conv1d_same": case(layer("conv1d", size=4, kernel=4), "reverse", causal=False),
    "conv1d_shortening": case(
        layer("conv1d", name="short", size=4, kernel=3, stride=2, padding="valid"),
        layer("lstm", name="standard", size=3),
        layer("min_gru", name="other", size=3, reverse=True, inputs="short"),
        layer("add", inputs=["standard", "other"]),
        layer("pool", mode="last"),
        ops="LSTM Loop",
        causal=False,
        target="row",
    ),
    "pool": side_by_side(*(layer("pool", mode=mode) for mode in ("last", "mean", "max")), causal=False, target="row"),
    "images": case(
        layer("dense", size=40),
        layer("reshape", shape=[2, 4, 5]),
        layer("conv2d", size=3, kernel=[3, 2]),
        layer("pool2d", kernel=2),
        layer("pool2d", kernel=[2, 1], mode="mean"),
        layer("transpose", order=[0, 1, 4, 2, 3]),
        "flatten",
    ),
    "forecasting": Case(
        [layer("window_norm", layers=[layer("each_column", layers=[*BY_SEGMENTS, "dense"])])],
        "GRU",
        False,
        {"target": "row"},
    ),
    "last_steps": Case([layer("last_steps", steps=3), "dense"], "", False, {"target": "row"}),
    "window_norm": case(
        layer("window_norm", center="mean", scale=True, channels=[2], layers=[layer("gru", size=2)]),
        ops="GRU",
        causal=False,
    ),
    "standard_scaler": case(layer("gru", size=4), ops="GRU", data={"scale": "standard"}, loss="gaussian"),
    "min_max_scaler": case(layer("dense", size=4), data={"scale": "min_max"}, loss="huber"),
    "two_outputs": Case(
        [
            layer("gru", name="rnn", size=4),
            layer("dense", name="values"),
            layer("pool", inputs="rnn"),
            layer("dense", name="class"),
        ],
        "GRU",
        False,
        {
            "data": {"targets": ["target", "kind"]},
            "loss": [
                layer("mse", output="values", target="target"),
                layer("cross_entropy", output="class", target="kind"),
            ],
        },
    ),
    "while_and_cond": case("newton_root", ops="Loop", causal=False),
    "arrays": case("through_arrays", ops="Loop Loop"),
    "integers": case("with_integers"),
    "own_scans": case("running_sum", "smoother", ops="Loop Loop"),
    "float64": case("in_float64"),
}
