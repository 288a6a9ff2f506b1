"""Writes fixtures/bleu.json: random corpora of token numbers, with sacreBLEU's score of each."""

import json
import random
from pathlib import Path

import sacrebleu

draw = random.Random(1)


def damaged(tokens, rate, extra):
    result = []
    for token in tokens:
        if draw.random() > rate:
            result.append(token)
        if draw.random() < extra:
            result.append(draw.randrange(6))
    return result


def random_corpus(size, rate, extra):
    corpus = []
    for _ in range(size):
        tokens = [draw.randrange(6) for _ in range(draw.randrange(2, 12))]
        references = [tokens] + [damaged(tokens, 0.3, 0.3) or [0] for _ in range(draw.randrange(3))]
        corpus.append([damaged(tokens, rate, extra), references])
    return corpus


def bleu(corpus):
    def text(tokens):
        return " ".join(map(str, tokens))

    streams = [[text(refs[i]) if i < len(refs) else None for _, refs in corpus] for i in range(3)]
    return sacrebleu.corpus_bleu([text(hypothesis) for hypothesis, _ in corpus], streams, tokenize="none").score


corpora = [random_corpus(6, rate, extra) for rate, extra in [(0, 0), (0.1, 0.1), (0.4, 0), (0.1, 0.6), (0.6, 0.4)]]
corpora += [
    [[[1, 2, 3, 4, 5], [[1, 2, 9, 4, 5]]]],  # two orders with no match
    [[[1, 2, 3, 4, 5], [[1, 2, 3, 4, 5, 6], [1, 2, 3, 4]]]],  # equally close lengths
    [[[1, 1, 1, 1, 1], [[1, 1, 2, 3], [1, 2, 1, 2, 1, 2]]], [[], [[1, 2]]]],  # clipped counts, an empty hypothesis
    [[[1, 2, 3], [[1, 2, 3]]]],  # too short for the fourth order
    [[[1, 2, 3, 4], [[5, 6, 7, 8]]]],
]
lines = [json.dumps({"bleu": bleu(corpus), "corpus": corpus}, separators=(",", ":")) for corpus in corpora]
(Path(__file__).parent / "fixtures" / "bleu.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
