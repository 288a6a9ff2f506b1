"""Writes the files keras_*.onnx of this folder. It needs tensorflow-cpu and tf2onnx, which the tests do not."""

import argparse
from pathlib import Path

import keras
import numpy as np
import onnx
from keras import layers


def stack(*parts: keras.Layer, shape: tuple[int | None, ...] = (None, 3), dtype: str = "float32") -> keras.Model:
    return keras.Sequential([keras.Input(shape, dtype=dtype, name="x"), *parts])


def one_step() -> keras.Model:
    x, h, c = keras.Input((1, 3), name="x"), keras.Input((4,), name="h"), keras.Input((4,), name="c")
    y, *state = layers.LSTM(4, return_state=True)(x, initial_state=[h, c])
    return keras.Model([x, h, c], [layers.Dense(2)(y), *state])


def models() -> dict[str, keras.Model]:
    each = {"return_sequences": True}
    return {
        "lstm": stack(layers.LSTM(4, **each), layers.Dropout(0.1), layers.LSTM(4), layers.Dense(2, "softmax")),
        "conv": stack(
            layers.Conv1D(4, 3, padding="causal", dilation_rate=2), layers.MaxPooling1D(padding="same"), layers.LSTM(2)
        ),
        "gru": stack(
            layers.BatchNormalization(),
            layers.GRU(4, **each),
            layers.GRU(4, reset_after=False, **each),
            layers.LayerNormalization(),
            layers.SimpleRNN(4, **each),
            layers.Dense(1),
        ),
        "bidirectional": stack(
            layers.Bidirectional(layers.LSTM(4, **each)), layers.GlobalAveragePooling1D(), layers.Dense(2)
        ),
        "masked": stack(
            layers.Embedding(5, 3, mask_zero=True),
            layers.Bidirectional(layers.GRU(4)),
            layers.Dense(1, "sigmoid"),
            shape=(None,),
            dtype="int32",
        ),
        "window": stack(
            layers.Masking(),
            layers.LSTM(4),
            layers.RepeatVector(2),
            layers.LSTM(4, **each),
            layers.TimeDistributed(layers.Dense(1)),
            shape=(6, 3),
        ),
        "conv_lstm": stack(layers.ConvLSTM1D(2, 3, padding="same", **each), shape=(None, 4, 2)),
        "step": one_step(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    keras.utils.set_random_seed(0)
    for name, model in models().items():
        # Biases start as zeros, which would hide one that is dropped.
        model.set_weights([weight + np.random.uniform(0, 0.3, weight.shape) for weight in model.get_weights()])
        examples = [np.ones([size or 2 for size in x.shape], x.dtype) for x in model.inputs]
        model(examples if len(examples) > 1 else examples[0])
        path = folder / f"keras_{name}.onnx"
        model.export(path, format="onnx", verbose=False)
        written = onnx.load(path)
        written.graph.doc_string = ""
        onnx.save(written, path)


if __name__ == "__main__":
    main()
