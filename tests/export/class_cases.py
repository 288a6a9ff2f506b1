"""Logits and labels, with scikit-learn's scores for them. To print those anew, run this file with scikit-learn."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Case:
    classes: int
    wanted: dict
    train: dict = field(default_factory=dict)

    def data(self):
        """Lopsided classes, with many tied logits if there are two. A fourth class is never predicted."""
        i = np.arange(200)
        labels = np.minimum(i * i % 17 // 4 * (i % 3 == 0), self.classes - 1)
        if self.classes > 2:
            labels[i % 29 == 1] = 1
        logits = (
            np.round(2 * np.sin(np.outer(i, 1.7 + np.arange(self.classes)) ** 1.1) + 1.5 * np.eye(self.classes)[labels])
            / 2
        )
        logits[:, 0] = 0.25
        if self.classes > 2:
            # Rounding would decide the ties of a softmax over more.
            logits += np.sin(np.outer(i, 2.3 + np.arange(self.classes))) / 5 - 4 * (np.arange(self.classes) == 3)
        return logits, labels


def rows_of(logits, labels):
    return [{"input": [row], "target": f"c{label}"} for row, label in zip(logits.tolist(), labels, strict=True)]


def scikit_learn_scores(case):
    from sklearn import metrics

    logits, labels = case.data()
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    predicted = probabilities.argmax(1)
    positive = int(case.train.get("positive_class", "c1")[1])
    if "threshold" in case.train:
        predicted = np.where(probabilities[:, positive] >= case.train["threshold"], positive, 1 - positive)
    options = {"pos_label": positive} if case.classes == 2 else {"average": "macro"}
    ranked = [positive] if case.classes == 2 else range(case.classes)
    members, scores = np.eye(case.classes)[labels][:, ranked], probabilities[:, ranked]
    values = {
        "precision": metrics.precision_score(labels, predicted, zero_division=0, **options),
        "recall": metrics.recall_score(labels, predicted, **options),
        "f1" if case.classes == 2 else "macro_f1": metrics.f1_score(labels, predicted, **options),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "roc_auc": metrics.roc_auc_score(members, scores),
        "pr_auc": metrics.average_precision_score(members, scores),
    }
    confusion = metrics.confusion_matrix(labels, predicted).tolist()
    return {name: round(float(value), 9) for name, value in values.items()} | {"confusion": confusion}


CASES = {
    "two": Case(
        2,
        {
            "precision": 0.35483871,
            "recall": 0.70212766,
            "f1": 0.471428571,
            "balanced_accuracy": 0.654985398,
            "roc_auc": 0.780559032,
            "pr_auc": 0.594982429,
            "confusion": [[93, 60], [14, 33]],
        },
    ),
    "first": Case(
        2,
        {
            "precision": 0.838028169,
            "recall": 0.777777778,
            "f1": 0.806779661,
            "balanced_accuracy": 0.644208038,
            "roc_auc": 0.780559032,
            "pr_auc": 0.912100722,
            "confusion": [[119, 34], [23, 24]],
        },
        {"positive_class": "c0", "threshold": 0.4},
    ),
    "four": Case(
        4,
        {
            "precision": 0.287550344,
            "recall": 0.420286358,
            "macro_f1": 0.244710839,
            "balanced_accuracy": 0.420286358,
            "roc_auc": 0.737573613,
            "pr_auc": 0.436546123,
            "confusion": [[55, 48, 45, 0], [0, 9, 5, 0], [2, 3, 10, 0], [6, 7, 10, 0]],
        },
    ),
}

if __name__ == "__main__":
    for name, case in CASES.items():
        print(name, scikit_learn_scores(case))
