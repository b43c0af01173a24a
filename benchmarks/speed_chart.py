"""The bar chart of `speed.py`, as SVG."""

import math
from html import escape

COLUMN, LABELS, MARGIN, TOP, ROW, MOST_ROWS = 460, 180, 56, 64, 18, 40
INK, FASTER, SLOWER = "#24292f", "#2f7ec1", "#d98b3a"
OCTAVES = 2
"""Bars end at 4x and at 0.25x. Their labels do not."""


def draw(title: str, subtitle: str, sets: dict[str, dict[str, float]]) -> str:
    """Bars grow both ways from 1x on a logarithmic scale, so that 2x and 0.5x look equally large."""
    rows: list[tuple[str, float | None]] = []
    for heading, speeds in sets.items():
        rows += [(heading, None), *speeds.items()]
    columns = math.ceil(len(rows) / MOST_ROWS)
    height = math.ceil(len(rows) / columns)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{COLUMN * max(columns, 2)}" '
        f'height="{TOP + ROW * height + 32}" font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(16, 26, title, 'font-size="16" font-weight="bold"'),
        _text(16, 46, subtitle),
    ]
    for column in range(columns):
        bars = _column(rows[column * height :][:height])
        parts += [f'<g transform="translate({column * COLUMN} {TOP})">', *bars, "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _column(rows: list[tuple[str, float | None]]) -> list[str]:
    """A row with no speed is a heading."""
    bottom = ROW * len(rows)
    parts = []
    for octave in range(-OCTAVES, OCTAVES + 1):
        colour = INK if octave == 0 else "#d8dee4"
        parts.append(f'<path d="M{_x_of(2**octave):.1f} -4V{bottom}" stroke="{colour}"/>')
        parts.append(_text(_x_of(2**octave), bottom + 18, f"{2**octave:g}x", 'text-anchor="middle"'))
    for index, (name, speed) in enumerate(rows):
        y = ROW * index
        if speed is None:
            parts.append(_text(16, y + 11, name, 'font-weight="bold"'))
            continue
        left, right = sorted((_x_of(1), _x_of(speed)))
        colour = FASTER if speed >= 1 else SLOWER
        parts.append(_text(LABELS - 10, y + 11, name, 'text-anchor="end"'))
        parts.append(f'<rect x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="13" fill="{colour}"/>')
        parts.append(_text(right + 6, y + 11, f"{speed:.2f}x"))
    return parts


def _x_of(speed: float) -> float:
    octave = min(max(math.log2(speed), -OCTAVES), OCTAVES)
    return LABELS + (octave + OCTAVES) / (2 * OCTAVES) * (COLUMN - LABELS - MARGIN)


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(words)}</text>'
