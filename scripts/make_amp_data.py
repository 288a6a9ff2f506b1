#!/usr/bin/env python3
"""Writes recordings of a made-up guitar through a made-up amplifier, for configs/amp.json."""

import argparse
import array
import math
import random
import sys
import wave
from pathlib import Path

RATE = 44100
LATENCY = 57
# Each take: its name, its length in seconds, and the settings of the gain knob that it is played through.
TAKES = [("train", 20, [0.2, 0.5, 0.8]), ("valid", 4, [0.35]), ("test", 4, [0.65])]


def play_guitar(seconds: int, seed: int) -> list[float]:
    """Overlapping plucked strings, by the method of Karplus and Strong."""
    draw = random.Random(seed)
    sound = [0.0] * (seconds * RATE)
    start = 0
    while start < len(sound):
        period = round(RATE / (82.4 * 2 ** (draw.randrange(30) / 12)))
        loudness = draw.uniform(0.1, 1)
        string = [0.0]
        for _ in range(period):
            string.append(0.7 * string[-1] + 0.3 * draw.uniform(-loudness, loudness))
        offset = sum(string) / len(string)
        string = [value - offset for value in string]
        length = min(int(draw.uniform(0.3, 1) * RATE), len(sound) - start)
        for i in range(length):
            string.append(0.497 * (string[i] + string[i + 1]))
            sound[start + i] += string[i] * min(1, (length - i) / 2000)
        start += int(draw.uniform(0.1, 0.5) * RATE)
    peak = max(map(abs, sound))
    return [0.9 * value / peak for value in sound]


def amplify(sound: list[float], gain: float) -> list[float]:
    """A bass cut, a clipper whose bias follows the signal's level, a treble cut, and a sound card's latency."""
    drive = 4 + 26 * gain
    bass = level = tone = 0.0
    result = [0.0] * LATENCY
    for sample in sound:
        bass += 0.03 * (sample - bass)
        driven = drive * (sample - bass)
        level += 0.01 * (abs(driven) - level)
        bias = 0.4 * math.tanh(level)
        tone += 0.3 * (math.tanh(driven - bias) + math.tanh(bias) - tone)
        result.append(0.5 * tone)
    return result[: len(sound)]


def write_wav(path: Path, sound: list[float]) -> None:
    samples = array.array("h", (round(32767 * value) for value in sound))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the data folder; the recordings go into amp/ in it")
    folder = parser.parse_args().folder / "amp"
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (name, seconds, gains) in enumerate(TAKES):
        dry = play_guitar(seconds, seed)
        write_wav(folder / f"{name}_dry.wav", dry)
        for gain in gains:
            write_wav(folder / f"{name}_gain_{round(100 * gain)}.wav", amplify(dry, gain))
    print(f"wrote the recordings to {folder}", file=sys.stderr)


if __name__ == "__main__":
    main()
