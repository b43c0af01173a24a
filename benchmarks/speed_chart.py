"""The bar chart of `speed.py`, as SVG."""

import math
from html import escape

WIDTH, LABELS, MARGIN, TOP, ROW = 720, 190, 60, 64, 22
INK, FASTER, SLOWER = "#24292f", "#2f7ec1", "#d98b3a"


def draw(title: str, subtitle: str, speeds: dict[str, float]) -> str:
    """Bars grow both ways from 1x on a logarithmic scale, so that 2x and 0.5x look equally large."""
    octaves = [math.log2(speed) for speed in speeds.values()]
    low, high = min(math.floor(min(octaves)), -1), max(math.ceil(max(octaves)), 1)
    bottom = TOP + ROW * len(speeds)

    def x_of(octave: float) -> float:
        return LABELS + (octave - low) / (high - low) * (WIDTH - LABELS - MARGIN)

    def text(x: float, y: float, words: str, attributes: str = "") -> str:
        return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 32}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, title, 'font-size="16" font-weight="bold"'),
        text(16, 46, subtitle),
    ]
    for octave in range(low, high + 1):
        colour = INK if octave == 0 else "#d8dee4"
        parts.append(f'<path d="M{x_of(octave):.1f} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x_of(octave), bottom + 18, f"{2**octave:g}x", 'text-anchor="middle"'))
    for index, ((name, speed), octave) in enumerate(zip(speeds.items(), octaves)):
        y = TOP + ROW * index
        left, right = sorted((x_of(0), x_of(octave)))
        colour = FASTER if speed >= 1 else SLOWER
        parts.append(text(LABELS - 10, y + 13, name, 'text-anchor="end"'))
        parts.append(f'<rect x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="16" fill="{colour}"/>')
        parts.append(text(right + 6, y + 13, f"{speed:.2f}x"))
    return "\n".join([*parts, "</svg>\n"])
