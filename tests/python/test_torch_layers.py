import io
import json

import numpy as np
import pytest
from samples import import_torch, sequences

import gyre

torch = import_torch()
nn = torch.nn

DELTA = {
    "type": "cell",
    "name": "rnn",
    "size": 32,
    "heads": 2,
    "state": {"S": ["heads", "head_size", "head_size"]},
    "step": [
        "q = normalize(split_heads(dense('q', x)))",
        "k = normalize(split_heads(dense('k', x)))",
        "S = 0.9 * S + outer(k, split_heads(dense('type', x)) - k @ S)",
        "return join_heads(q @ S)",
    ],
}


def close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def delta_in_pytorch(layer, x):
    weights = dict(layer.named_parameters())
    q, k, v = (nn.functional.linear(x, weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in ("q", "k", "type"))
    q, k, v = (a.unflatten(-1, (2, 1, 16)) for a in (q, k, v))
    q, k = (a / (a.square().sum(-1, keepdim=True) + 1e-6).sqrt() for a in (q, k))
    state, outputs = torch.zeros(x.shape[1], 2, 16, 16), []
    for t in range(len(x)):
        state = 0.9 * state + k[t].mT @ (v[t] - k[t] @ state)
        outputs.append((q[t] @ state).flatten(1))
    return torch.stack(outputs), state[None]


def test_a_cell_with_a_matrix_state_equals_its_equations_in_pytorch():
    layer = gyre.torch.Layer(DELTA, input_size=3)
    x = torch.randn(37, 3, 3, requires_grad=True)
    y, (state,) = layer(x, return_state=True)
    found = []
    for results in ([y, state], delta_in_pytorch(layer, x)):
        loss = results[0].sin().mean() + results[1].square().mean()
        found.append([*results, *torch.autograd.grad(loss, [x, *layer.parameters()])])
    close(*found)


CAUSAL = [
    {"type": "lstm", "size": 4, "layers": 2, "peepholes": True, "initial_state": "learned"},
    {"type": "mamba", "size": 4, "layers": 2},
    {"type": "gated_delta", "size": 4, "heads": 2},
    {"type": "cell", "size": 4, "layers": 2, "state": ["h"], "step": ["h = tanh(dense('a', previous(x), h))"]},
    [{"type": "dense", "size": 4}, {"type": "gru", "size": 4}, "layer_norm", {"type": "dense", "size": 2}, "tanh"],
]
OTHERS = [
    {"type": "gru", "size": 4, "bidirectional": True, "output": "last"},
    {"type": "lstm", "size": 4, "output": "states"},
    {"type": "conv1d", "size": 4, "kernel": 3, "stride": 2},
    "identity",
    "pool",
]


@pytest.mark.parametrize("config", CAUSAL + OTHERS, ids=json.dumps)
def test_gradients_agree_with_float64_and_that_with_finite_differences(config):
    torch.manual_seed(0)
    layer = gyre.torch.Layer(config, input_size=3)
    x, lengths = torch.randn(6, 2, 3), [6, 4]
    found = []
    for dtype in (torch.float32, torch.float64):
        leaves = [x.to(dtype).requires_grad_(), *layer.to(dtype).parameters()]
        y = layer(leaves[0], lengths)
        found.append([a.float() for a in (y, *torch.autograd.grad(y.sin().sum(), leaves))])
    close(*found, tolerance=1e-4)
    names = [name for name, _ in layer.named_parameters()]

    def function(x, *weights):
        return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), (x, lengths))

    assert torch.autograd.gradcheck(function, leaves, fast_mode=True)


@pytest.mark.parametrize("config", CAUSAL, ids=json.dumps)
def test_chunks_with_their_state_equal_one_run(config):
    layer = gyre.torch.Layer(config, input_size=3)
    x = torch.randn(9, 2, 3, requires_grad=True)
    first, state = layer(x[:5], return_state=True)
    parts, whole = torch.cat([first, layer(x[5:], state=state)]), layer(x)
    close(parts, whole)
    close(*(torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()]) for y in (parts, whole)))


def test_padding_has_no_effect():
    layer = gyre.torch.Layer({"type": "gru", "size": 4, "bidirectional": True}, 3)
    x = torch.randn(6, 2, 3)
    x[2:, 1] = torch.nan
    y, state, lengths = layer(x, torch.tensor([6, 2]), return_state=True, return_lengths=True)
    alone, alone_state = layer(x[:2, 1:], return_state=True)
    close((y[:2, 1:], state[0][:, 1:]), (alone, alone_state[0]))
    assert not y[2:, 1].any() and lengths.tolist() == [6, 2]
    y.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


def test_dropout_follows_the_mode_and_the_seed_and_backward_has_its_mask():
    layer = gyre.torch.Layer({"type": "dropout", "rate": 0.5}, 50)
    x = torch.ones(4, 5, 50, requires_grad=True)
    torch.manual_seed(1)
    first, second = layer(x), layer(x)
    assert not torch.equal(first, second) and 0.3 < (first == 0).float().mean() < 0.7
    for _ in range(2):
        close(torch.autograd.grad(first.sum(), x, retain_graph=True)[0], first)
    torch.manual_seed(1)
    close(layer(x), first)
    close(layer.eval()(x), x)


def test_batch_norm_keeps_statistics_as_pytorchs_does():
    ours, theirs = gyre.torch.Layer("batch_norm", 3), nn.BatchNorm1d(3)
    for training in (True, True, False):
        x = torch.randn(8, 3, requires_grad=True)
        ys = [module.train(training)(2 * x + 1) for module in (ours, theirs)]
        close(*ys)
        close(*(torch.autograd.grad(y.sin().sum(), x) for y in ys))
    close(dict(ours.named_buffers()), {"running_mean": theirs.running_mean, "running_var": theirs.running_var})


def test_tokens_arguments_images_and_penalties():
    table = gyre.torch.Layer({"type": "embedding", "classes": 7, "size": 3})
    tokens = torch.tensor([[1, 6], [0, 1]])
    close(table(tokens), table.weight[tokens])
    with pytest.raises(gyre.Error):
        table(tokens + 2**32)

    config = {"type": "cell", "size": 2, "arguments": ["x", "dt"], "state": ["h"], "step": ["h = h + dt * x"]}
    x, dt = torch.randn(4, 3, 2), torch.rand(3, 1)
    close(gyre.torch.Layer(config, [2, 1])((x, dt)), (x * dt).cumsum(0))

    convolution = gyre.torch.Layer({"type": "conv2d", "size": 2, "kernel": 3}, (1, 5, 5))
    images = torch.randn(3, 1, 5, 5)
    close(convolution(images), nn.functional.conv2d(images, convolution.weight, convolution.bias, padding=1))

    penalised = gyre.torch.Layer({"type": "penalty", "l2": 0.5}, 2)
    penalised(x.requires_grad_())
    close(torch.autograd.grad(penalised.penalty, x), torch.autograd.grad(0.5 * x.square().mean(), x))


def test_a_layer_is_pickled_and_its_state_dict_loads():
    layer, x = gyre.torch.Layer(DELTA, 3), torch.randn(4, 2, 3)
    assert list(layer.state_dict())[:2] == ["q.weight", "q.bias"]
    file = io.BytesIO()
    torch.save(layer, file)
    wanted = layer(x).detach()
    del layer
    file.seek(0)
    loaded, fresh = torch.load(file, weights_only=False), gyre.torch.Layer(DELTA, 3)
    assert not torch.equal(fresh(x), wanted)
    fresh.load_state_dict(loaded.state_dict())
    close((loaded(x), fresh(x)), (wanted, wanted))


def test_faults_are_explained():
    layer, x = gyre.torch.Layer({"type": "gru", "size": 4}, 3), torch.randn(4, 2, 3)
    for message, misuse in {
        "did you mean": lambda: gyre.torch.Layer({"type": "gru", "size": 4, "layer": 2}, 3),
        "steps, batch, 3": lambda: layer(x[..., :2]),
        "from 0 to 4": lambda: layer(x, [5, 1]),
        "lengths": lambda: layer(x, [1, 1, 1]),
        "state": lambda: layer(x, state=torch.zeros(2, 4)),
        "has 1": lambda: layer(x, state=[torch.zeros(1, 2, 4)] * 2),
    }.items():
        with pytest.raises(gyre.Error, match=message):
            misuse()


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = gyre.torch.LSTM(3, 4, num_layers=2, batch_first=True)
        self.second = gyre.torch.GRU(4, 4, batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(8), nn.Dropout(), nn.ReLU(), nn.Linear(8, 2))

    def forward(self, x):
        y, (h, _) = self.first(x)
        return self.head(torch.cat([(self.second(y)[0] + y.tanh())[:, -1], h[-1]], dim=-1))


def test_modules_compile_without_a_break():
    stack = nn.Sequential(gyre.torch.Layer([{"type": "mamba", "size": 4}, "batch_norm"], 3), nn.Linear(4, 2))
    for module in (Classifier().eval(), stack):
        compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
        for steps in (5, 7):
            x = torch.randn(steps, 6, 3)
            ys = [compiled(x), module(x)]
            close(*ys)
            close(*(torch.autograd.grad(y.sin().sum(), list(module.parameters())) for y in ys))
    with torch.no_grad():
        close(compiled(x), ys[1])


def test_saved_modules_predict_and_stream(program):
    module, x = Classifier(), torch.randn(5, 6, 3)
    gyre.torch.save(module, "a.safetensors", x[:2, :3])
    assert module.training
    close(torch.tensor(gyre.load("a.safetensors").predict(x.transpose(0, 1).numpy())), module.eval()(x))
    program("export", "a.safetensors", "--format", "onnx", "-o", "a.onnx")

    module = nn.Sequential(nn.Embedding(9, 3), gyre.torch.Layer(DELTA, 3), gyre.torch.Layer(CAUSAL[-1], 32))
    tokens = torch.randint(9, (6, 1))
    gyre.torch.save(module, "b.safetensors", tokens)
    stream = gyre.load("b.safetensors").stream()
    close(torch.tensor(np.array([stream.step(token) for token in tokens.tolist()])), module(tokens)[:, 0])


def test_what_cannot_be_saved_writes_nothing(tmp_path):
    for last, message in [(nn.Conv1d(2, 2, 1), "Conv1d"), (nn.Softplus(beta=3), "module's output")]:
        with pytest.raises(gyre.Error, match=message):
            gyre.torch.save(nn.Sequential(gyre.torch.Layer(DELTA, 3), last), "no.safetensors", torch.randn(4, 2, 3))
    assert not list(tmp_path.iterdir())


def test_a_model_file_is_a_layer(regressor):
    layer = gyre.torch.Layer({"type": "pretrained", "file": regressor.path}, 3)
    x = sequences()[0]
    y = layer(torch.tensor(x))
    close(y, torch.tensor(regressor.predict(x)))
    assert all(gradient.any() for gradient in torch.autograd.grad(y.sum(), list(layer.parameters())))


def test_a_trained_model_is_tuned_as_a_module_and_saved(regressor):
    x, y = map(torch.tensor, sequences())
    module = gyre.torch.load(regressor.folder)
    assert "rnn.weight_ih_l0" in module.state_dict()
    close(module(x), torch.tensor(regressor.predict(x.numpy())))
    assert not torch.equal(module.train()(x), module(x))
    optimizer = torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.mse_loss(module(x), y).backward()
        optimizer.step()
    gyre.torch.save(module, "tuned.safetensors")
    tuned = gyre.load("tuned.safetensors")
    close(torch.tensor(tuned.predict(x.numpy())), module.eval()(x))
    assert tuned.evaluate(sequences())["loss"] < 0.8 * regressor.evaluate(sequences())["loss"]
