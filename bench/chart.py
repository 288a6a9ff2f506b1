#!/usr/bin/env python3
"""Draws what compare.py printed, given on standard input, as an SVG bar chart on standard output."""

import sys

COLOURS = {"lstm": "#0072b2", "gru": "#56b4e9", "ln_lstm": "#e69f00", "peephole_lstm": "#009e73"}
TITLES = {"train": "Training", "infer": "Inference"}
SHAPES = ["stream", "audio", "sensor", "ptb", "large"]
BAR, GAP, LEFT, TOP, BASE = 17, 14, 16, 64, 250


def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def main() -> None:
    rows = [line.split() for line in sys.stdin]
    ratios = {(row[0], row[1], row[2]): float(row[5]) / float(row[3]) for row in rows if row and row[0] in TITLES}
    unit = (BASE - TOP) / max(ratios.values())
    parts = [text(LEFT, 24, "Speed-up over the fastest of PyTorch, JAX, ONNX Runtime and OpenVINO", 'font-size="15"')]
    x = LEFT
    for mode, title in TITLES.items():
        start = x
        for shape in (shape for shape in SHAPES if any(key[:2] == (mode, shape) for key in ratios)):
            parts.append(text(x + BAR * len(COLOURS) / 2, BASE + 16, shape))
            for cell, colour in COLOURS.items():
                ratio = ratios[mode, shape, cell]
                top = BASE - ratio * unit
                parts.append(
                    f'<rect x="{x}" y="{top:.1f}" width="{BAR - 2}" height="{BASE - top:.1f}" fill="{colour}"/>'
                )
                parts.append(text(x + BAR / 2 - 1, top - 4, f"{ratio:.1f}", 'text-anchor="middle" font-size="9"'))
                x += BAR
            x += GAP
        parts.append(f'<path d="M{start} {BASE - unit:.1f}H{x - GAP}" stroke="#222" stroke-dasharray="3 3"/>')
        parts.append(text((start + x - GAP) / 2, BASE + 36, title, 'text-anchor="middle" font-weight="bold"'))
        x += 2 * GAP
    width = x - 2 * GAP
    for line, (cell, colour) in enumerate(COLOURS.items()):
        parts.append(f'<rect x="{width - 130}" y="{14 + 16 * line}" width="10" height="10" fill="{colour}"/>')
        parts.append(text(width - 115, 23 + 16 * line, cell, 'text-anchor="start"'))
    size = f'width="{width}" height="{BASE + 48}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">')
    print(f'<rect {size} fill="white"/>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
