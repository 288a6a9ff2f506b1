#!/usr/bin/env python3
"""Writes fixtures/*.json: what PyTorch computes, in float64, for the configs in pytorch_test.cpp."""

import json
import pathlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn, optim
from torch.optim import lr_scheduler, swa_utils

Json = dict[str, Any]
BATCH_SIZE = 3


class Regressor(nn.Module):
    """Two dense layers, or two bidirectional recurrent layers and a dense one."""

    def __init__(self, cell: str | None) -> None:
        super().__init__()
        self.cell = cell
        if cell is None:
            self.first = nn.Linear(2, 2)
            self.head = nn.Linear(2, 1)
        else:
            self.rnn = {"lstm": nn.LSTM, "gru": nn.GRU}[cell](2, 3, num_layers=2, bidirectional=True)
            self.head = nn.Linear(6, 1)

    def config(self) -> list[Json]:
        head = {"type": "dense", "name": "head"}
        if self.cell is None:
            return [{"type": "dense", "name": "first", "size": 2}, head]
        return [{"type": self.cell, "name": "rnn", "size": 3, "layers": 2, "bidirectional": True}, head]

    def forward(self, examples: list[Json]) -> list[torch.Tensor]:
        inputs = [torch.tensor(example["input"]) for example in examples]
        if self.cell is None:
            return [self.head(self.first(sequence)) for sequence in inputs]
        packed = self.rnn(nn.utils.rnn.pack_sequence(inputs, enforce_sorted=False))[0]
        return [self.head(sequence) for sequence in nn.utils.rnn.unpack_sequence(packed)]

    def loss(self, examples: list[Json]) -> torch.Tensor:
        targets = torch.cat([torch.tensor(example["target"]) for example in examples])
        return nn.functional.mse_loss(torch.cat(self(examples)), targets)


@dataclass
class Case:
    """A config's "train" section, and the same in PyTorch."""

    train: Json
    optimizer: Callable[[Regressor], optim.Optimizer]
    schedule: Callable[[optim.Optimizer], Any] | None = None
    schedule_per_epoch: bool = False
    penalty: Callable[[Regressor], Any] = lambda _: 0
    average: Json | None = None


def rounded(values: Any, digits: int = 8) -> Any:
    if isinstance(values, torch.Tensor):
        return rounded(values.tolist(), digits)
    return [rounded(value, digits) for value in values] if isinstance(values, list) else round(values, digits)


def make_examples(lengths: Iterable[int]) -> list[Json]:
    return [{"input": rounded(torch.randn(n, 2), 2), "target": rounded(torch.randn(n, 1), 2)} for n in lengths]


def make_model(cell: str | None) -> Regressor:
    torch.manual_seed(2)
    model = Regressor(cell)
    model.load_state_dict({name: value.round(decimals=3) for name, value in model.state_dict().items()})
    return model


def flat_weights(model: nn.Module) -> Json:
    return {name: rounded(value.flatten()) for name, value in model.state_dict().items()}


def run(case: Case, model: Regressor, examples: list[Json], epochs: int) -> Json:
    optimizer = case.optimizer(model)
    schedule = case.schedule(optimizer) if case.schedule else None
    average = swa_utils.AveragedModel(model, **case.average) if case.average is not None else None
    rows = BATCH_SIZE * case.train.get("accumulate", 1)
    losses, rates = [], []
    for _ in range(epochs):
        for start in range(0, len(examples), rows):
            loss = model.loss(examples[start : start + rows])
            losses.append(loss.item())
            rates.append(optimizer.param_groups[0]["lr"])
            optimizer.zero_grad()
            (loss + case.penalty(model)).backward()
            if "clip_norm" in case.train:
                nn.utils.clip_grad_norm_(model.parameters(), case.train["clip_norm"])
            if "clip_value" in case.train:
                nn.utils.clip_grad_value_(model.parameters(), case.train["clip_value"])
            optimizer.step()
            if average:
                average.update_parameters(model)
            if isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
                schedule.step(model.loss(examples).item())
            elif schedule and not case.schedule_per_epoch:
                schedule.step()
        if schedule and case.schedule_per_epoch:
            schedule.step()
    return {
        "train": {**case.train, "epochs": epochs},
        "losses": rounded(losses),
        "rates": rounded(rates, 10),
        "weights": flat_weights(average.module if average else model),
    }


def optimizer_case(name: str, kind: Any, ours: Json, **theirs: Any) -> Case:
    return Case({"optimizer": {"type": name, **ours}}, lambda model: kind(model.parameters(), **theirs))


def sgd_case(train: Json, rate: float = 0.1, **rest: Any) -> Case:
    optimizer = {"type": "sgd", "learning_rate": rate}
    return Case({"optimizer": optimizer, **train}, lambda model: optim.SGD(model.parameters(), rate), **rest)


def optimizer_cases() -> list[Case]:
    kinds = {
        "sgd": optim.SGD,
        "adagrad": optim.Adagrad,
        "adadelta": optim.Adadelta,
        "rmsprop": optim.RMSprop,
        "adam": optim.Adam,
        "adamw": optim.AdamW,
    }
    ours = {"learning_rate": 0.05, "weight_decay": 0.1}
    theirs = {"lr": 0.05, "weight_decay": 0.1}
    adam_ours = {"beta1": 0.8, "beta2": 0.7, "epsilon": 1e-3, "amsgrad": True}
    adam_theirs = {"betas": (0.8, 0.7), "eps": 1e-3, "amsgrad": True}
    variants: list[tuple[str, Json, Json]] = [
        ("sgd", {}, {}),
        ("sgd", {"momentum": 0.9, "dampening": 0.3}, {"momentum": 0.9, "dampening": 0.3}),
        ("sgd", {"momentum": 0.8, "nesterov": True}, {"momentum": 0.8, "nesterov": True}),
        (
            "adagrad",
            {"learning_rate_decay": 0.1, "initial_accumulator": 0.5, "epsilon": 1e-2},
            {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 1e-2},
        ),
        ("adadelta", {"rho": 0.7, "epsilon": 1e-2}, {"rho": 0.7, "eps": 1e-2}),
        (
            "rmsprop",
            {"alpha": 0.9, "momentum": 0.5, "centered": True, "epsilon": 1e-2},
            {"alpha": 0.9, "momentum": 0.5, "centered": True, "eps": 1e-2},
        ),
        ("adam", adam_ours, adam_theirs),
        ("adamw", adam_ours, adam_theirs),
    ]
    return [optimizer_case(name, kind, {}) for name, kind in kinds.items()] + [
        optimizer_case(name, kinds[name], {**ours, **a}, **theirs, **b) for name, a, b in variants
    ]


def schedule_cases() -> list[Case]:
    def warm_up(optimizer: optim.Optimizer) -> Any:
        return lr_scheduler.LinearLR(optimizer, start_factor=1 / 5, total_iters=4)

    plateau = {"factor": 0.5, "patience": 1, "threshold": 0.02, "cooldown": 2}
    return [
        sgd_case({"warm_up_steps": 5}, schedule=warm_up),
        sgd_case(
            {"schedule": {"type": "step", "every": 2, "factor": 0.5}},
            schedule=lambda o: lr_scheduler.StepLR(o, 2, 0.5),
            schedule_per_epoch=True,
        ),
        sgd_case(
            {"schedule": {"type": "step", "every": 7, "unit": "step"}}, schedule=lambda o: lr_scheduler.StepLR(o, 7)
        ),
        sgd_case(
            {"schedule": {"type": "exponential", "factor": 0.9, "unit": "step"}, "warm_up_steps": 5},
            schedule=lambda o: lr_scheduler.ChainedScheduler([warm_up(o), lr_scheduler.ExponentialLR(o, 0.9)]),
        ),
        sgd_case(
            {"schedule": {"type": "exponential", "factor": 0.5, "hold": 3}},
            schedule=lambda o: lr_scheduler.MultiStepLR(o, [3, 4], 0.5),
            schedule_per_epoch=True,
        ),
        sgd_case(
            {"schedule": {"type": "cosine", "min_learning_rate": 0.01}},
            schedule=lambda o: lr_scheduler.CosineAnnealingLR(o, 20, 0.01),
        ),
        sgd_case(
            {"schedule": {"type": "cosine", "unit": "epoch", "length": 8}},
            schedule=lambda o: lr_scheduler.CosineAnnealingLR(o, 8),
            schedule_per_epoch=True,
        ),
        sgd_case(
            {"schedule": {"type": "plateau", **plateau, "min_learning_rate": 0.02}, "validate_unit": "step"},
            schedule=lambda o: lr_scheduler.ReduceLROnPlateau(
                o, factor=0.5, patience=1, threshold=0.02, cooldown=2, min_lr=0.02
            ),
        ),
    ]


def gradient_cases() -> list[Case]:
    def penalty(model: nn.Module) -> Any:
        return sum(0.02 * p.abs().sum() + 0.05 * p.square().sum() for p in model.parameters())

    def grouped(model: Regressor) -> optim.Optimizer:
        model.first.bias.requires_grad_(False)
        head = {"params": list(model.head.parameters()), "lr": 0.05, "weight_decay": 0.2}
        return optim.Adam([{"params": [model.first.weight]}, head], 0.01)

    groups = [
        {"parameters": ["f*.bias"], "frozen": True},
        {"parameters": ["head"], "learning_rate": 0.05, "weight_decay": 0.2, "l1": 0.02, "l2": 0.05},
    ]
    return [
        sgd_case({"clip_norm": 0.5}),
        sgd_case({"clip_value": 0.1}),
        sgd_case({"clip_norm": 0.5, "clip_value": 0.2}),
        sgd_case({"l1": 0.02, "l2": 0.05, "clip_norm": 0.8}, penalty=penalty),
        sgd_case({"accumulate": 3, "clip_norm": 0.3}),
        sgd_case({"average": "uniform"}, average={}),
        sgd_case(
            {"average": {"type": "exponential", "decay": 0.8}},
            average={"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.8)},
        ),
        Case(
            {"optimizer": {"type": "adam", "learning_rate": 0.01}, "groups": groups, "schedule": "exponential"},
            grouped,
            lambda o: lr_scheduler.ExponentialLR(o, 0.9),
            schedule_per_epoch=True,
            penalty=lambda model: penalty(model.head),
        ),
    ]


def write(name: str, cell: str | None, examples: list[Json], cases: list[Case], epochs: int) -> None:
    model = make_model(cell)
    fixture = {
        "model": model.config(),
        "batch_size": BATCH_SIZE,
        "examples": examples,
        "shapes": {name: list(value.shape) for name, value in model.state_dict().items()},
        "weights": flat_weights(model),
        "outputs": [rounded(output) for output in model(examples)],
    }
    members = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in fixture.items()]
    results = ",\n".join(json.dumps(run(case, make_model(cell), examples, epochs)) for case in cases)
    text = "{" + ",\n".join([*members, f'"cases": [\n{results}]']) + "}\n"
    (pathlib.Path(__file__).parent / "fixtures" / f"{name}.json").write_text(text)


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    examples = make_examples([3, 1, 2, 2, 4, 1, 1, 1, 3, 2, 5])
    write("optimizers", None, examples, optimizer_cases() + schedule_cases() + gradient_cases(), epochs=5)
    adam = optimizer_case("adam", optim.Adam, {"learning_rate": 0.01}, lr=0.01)
    ragged = make_examples([5, 1, 3, 2, 7, 4])
    for cell in ("lstm", "gru"):
        write(cell, cell, ragged, [adam], epochs=5)


if __name__ == "__main__":
    main()
