"""`gyre.torch.LSTM` and `GRU` against `torch.nn`'s."""

import copy
import itertools
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from samples import import_torch

import gyre

torch = import_torch()
rnn_utils = torch.nn.utils.rnn
pytestmark = pytest.mark.filterwarnings("ignore:.*(oneDNN|dropout option|torch.jit.script)")


def pair(kind="LSTM", *sizes, **options):
    sizes = sizes or (3, 5)
    theirs = getattr(torch.nn, kind)(*sizes, **options)
    ours = getattr(gyre.torch, kind)(*sizes, **options)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def tensors_in(result):
    output, state = result
    data = output.data if isinstance(output, rnn_utils.PackedSequence) else output
    return [data, *(state if isinstance(state, tuple) else [state])]


def assert_same(modules, run, leaves=()):
    """Compares the tensors that `run(module)` gives, and the gradients of a random mix of them."""
    found = []
    for module in modules:
        torch.manual_seed(1)
        results = run(module)
        loss = sum((result * torch.randn(result.shape)).sum() for result in results)
        found.append([*results, *torch.autograd.grad(loss, [*leaves, *module.parameters()])])
    torch.testing.assert_close(*found, rtol=1e-5, atol=1e-5)


KINDS = [("LSTM", {}), ("LSTM", {"proj_size": 2}), ("GRU", {})]


@pytest.mark.parametrize(("kind", "own"), KINDS)
@pytest.mark.parametrize(("num_layers", "dropout"), [(1, 0.0), (2, 0.0), (3, 0.4)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("bidirectional", [True, False])
def test_all_arguments(kind, own, num_layers, dropout, bias, bidirectional):
    forms = [("padded", False), ("padded", True), ("unbatched", True), ("sorted", False), ("unsorted", True)]
    options = {"num_layers": num_layers, "dropout": dropout, "bias": bias, "bidirectional": bidirectional} | own
    pairs = {first: pair(kind, batch_first=first, **options) for first in (False, True)}
    for (form, batch_first), has_state in itertools.product(forms, (False, True)):
        batch = () if form == "unbatched" else (4,)
        x = torch.randn((*batch, 6, 3) if batch_first else (6, *batch, 3), requires_grad=True)
        widths = ([own.get("proj_size", 5), 5] if kind == "LSTM" else [5]) if has_state else []
        state = [torch.randn(num_layers * (1 + bidirectional), *batch, n, requires_grad=True) for n in widths]

        def run(module, x=x, state=state, form=form):
            if "sorted" in form:
                lengths = [6, 4, 4, 1] if form == "sorted" else [2, 5, 1, 4]
                x = rnn_utils.pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=form == "sorted")
            result = module(x, None if not state else tuple(state) if kind == "LSTM" else state[0])
            assert "sorted" not in form or all(a is b for a, b in zip(result[0][1:], x[1:], strict=True))
            return tensors_in(result)

        assert_same(pairs[batch_first], run, [x, *state])


def test_eval_mode_float64_and_a_larger_size():
    x = torch.randn(40, 24, 16, requires_grad=True)
    ours, theirs = pair("LSTM", 16, 48, num_layers=2, dropout=0.5)
    assert_same([ours.eval(), theirs.eval()], lambda module: [tensors_in(module(x))[0] / 8], [x])
    assert_same(pair("GRU", 16, 5, num_layers=2, dropout=1.0), lambda module: [module(x)[0] / 8], [x])
    exact = torch.randn(5, 2, 3, dtype=torch.float64)
    ours, theirs = pair("GRU", dtype=torch.float64)
    torch.testing.assert_close(ours(exact), theirs(exact), rtol=0, atol=1e-12)
    assert_same([ours, theirs], lambda module: tensors_in(module(exact)))


def test_a_seed_starts_the_same_weights():
    states = []
    for module in (torch.nn, gyre.torch):
        torch.manual_seed(3)
        states.append(module.LSTM(3, 5, 2, bidirectional=True, proj_size=2).state_dict())
    assert list(states[0]) == list(states[1])
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_several_forwards_before_one_backward():
    inputs = [torch.randn(steps, 2, 3) for steps in (4, 1, 4, 9)]

    def run(module):
        state, results = None, []
        for x in inputs:
            module(x + 1)
            y, state = module(x, state)
            results.append(y)
        return results

    assert_same(pair(), run)


def test_backward_uses_what_forward_kept(monkeypatch):
    ours, _ = pair()
    y, _ = ours(torch.randn(4, 2, 3))
    monkeypatch.setattr(gyre.torch._function.Source, "function", None)
    y.sum().backward()
    assert ours.weight_hh_l0.grad.abs().sum() > 0
    assert len(gyre.torch._function.Tape._waiting) == 0


def test_writing_to_an_output_a_second_backward_and_checkpointing_are_right():
    from torch.utils.checkpoint import checkpoint

    x = torch.randn(50, 8, 3)
    modules = pair("GRU", 3, 32)

    def twice(module):
        y = module(x)[0]
        torch.autograd.grad(y.sum(), module.weight_ih_l0, retain_graph=True)
        return [y / 8]

    assert_same(modules, twice)
    assert_same(modules, lambda module: [module(x)[0].mul_(0.1).relu_()])
    assert_same(modules, lambda module: [checkpoint(module, x, use_reentrant=False)[0] / 8])


def test_backward_does_not_read_memory_that_a_weight_or_the_input_has_given_up():
    x = torch.randn(50, 8, 3)

    def moved(module):
        own = x.clone()
        y = module(own)[0]
        for tensor in (own, module.weight_hh_l0):
            old, tensor.data = tensor.data, tensor.data.clone()
            if isinstance(module, gyre.torch.GRU):
                old.fill_(torch.nan)
        return [y / 8]

    assert_same(pair("GRU", 3, 32), moved)


def test_an_optimizer_takes_the_same_steps():
    x = torch.randn(6, 4, 3)
    modules = pair()
    for module in modules:
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1, momentum=0.9)
        for _ in range(4):
            optimizer.zero_grad()
            module(x)[0].square().sum().backward()
            # In place, which would show if the two biases shared the memory of their equal gradients.
            torch.nn.utils.clip_grad_norm_(module.parameters(), 0.1)
            optimizer.step()
    torch.testing.assert_close(*(module.state_dict() for module in modules), rtol=0, atol=1e-5)


def test_results_stay_as_they_are_and_copies_work():
    ours, theirs = pair("GRU", 3, 32)
    x = torch.randn(64, 8, 3)
    with torch.no_grad():
        first = ours(x)
        ours(x + 1)
    assert not first[0].requires_grad
    for result in (first, copy.deepcopy(ours)(x), pickle.loads(pickle.dumps(ours))(x)):
        torch.testing.assert_close(result, theirs(x), rtol=0, atol=1e-5)
    with torch.inference_mode():
        torch.testing.assert_close(ours(x[:, :1].expand(-1, 8, -1))[0][:, 5], first[0][:, 0])


def test_an_input_that_ends_at_the_edge_of_mapped_memory_is_not_read_past():
    import ctypes
    import mmap

    memory = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    whole = torch.frombuffer(memory, dtype=torch.float32)
    second_page = ctypes.c_void_p(whole.data_ptr() + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(second_page, mmap.PAGESIZE, 0) == 0
    x = whole[mmap.PAGESIZE // 4 - 48 : mmap.PAGESIZE // 4].normal_().view(8, 2, 3)
    ours, theirs = pair()
    with torch.no_grad():
        torch.testing.assert_close(ours(x), theirs(x.clone()), rtol=0, atol=1e-5)


def test_misuse_is_refused():
    ours, _ = pair()
    x = torch.randn(4, 2, 3)
    for message, misuse in {
        "3 features": lambda: ours(x[..., :2]),
        "float64": lambda: ours(x.double()),
        "CPU": lambda: ours(x.to("meta")),
        r"\[1, 2, 5\]": lambda: ours(x, (torch.zeros(1, 3, 5),) * 2),
        "create_graph": lambda: torch.autograd.grad(ours(x)[0].sum(), ours.weight_ih_l0, create_graph=True),
    }.items():
        with pytest.raises(gyre.Error, match=message):
            misuse()
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), torch.no_grad(), pytest.raises(gyre.Error, match="forward-mode"):
        ours(forward_ad.make_dual(x, x))


@pytest.mark.parametrize("options", [{}, {"bidirectional": True}])
def test_parallel_work_takes_pytorchs_threads_and_starts_none(options):
    def own_threads():
        return {task.name for task in Path("/proc/self/task").iterdir() if "gyre" in (task / "comm").read_text()}

    def run():
        # A new thread has no workers from earlier tests. With four, two directions have two threads each.
        torch.set_num_threads(4)
        earlier = own_threads()
        x = torch.randn(20, 32, 16)
        assert_same(pair("GRU", 16, 64, **options), lambda module: [module(x)[0] / 16])
        return own_threads() - earlier

    before = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(1) as thread:
            assert not thread.submit(run).result()
    finally:
        torch.set_num_threads(before)


class Encoded(torch.utils.data.Dataset):
    def __init__(self, module, x):
        self.module, self.x = module, x

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.module(self.x + index)[1].detach()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_data_loaders_and_forks_after_parallel_work():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        data = Encoded(pair("GRU", 3, 32)[0], torch.randn(200, 16, 3))
        wanted = [data[0], data[1]]
        with ThreadPoolExecutor(2) as threads:
            torch.testing.assert_close(list(threads.map(data.__getitem__, [0, 1] * 3)), wanted * 3)
        loader = torch.utils.data.DataLoader(data, batch_size=None, num_workers=1, timeout=120)
        torch.testing.assert_close(list(loader), wanted)
        child = multiprocessing.get_context("fork").Process(target=data.module, args=(data.x,), daemon=True)
        child.start()
        child.join(120)
        assert child.exitcode == 0
    finally:
        torch.set_num_threads(before)
