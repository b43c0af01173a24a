"""The recorded cases in the checkout, the shared material beside it, and fixed samples of it."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
FULL = bool(os.environ.get("TILEWRIGHT_FULL_TESTS"))
QUICK = bool(os.environ.get("TILEWRIGHT_QUICK_TESTS"))

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def cases(*families):
    """The folders of the recorded cases in `families`, or in all."""
    return [folder for folder in _CASES.values() if not families or folder.parent.name in families]


def case_id(folder):
    return f"{folder.parent.name}/{folder.name}"


def _cases_in(root):
    return {case_id(path.parent): path.parent for path in root.glob("corpus/*/*/case.json")}


# The shared corpus has ours too.
_CASES = dict(sorted((_cases_in(SHARED) | _cases_in(ROOT / "tests")).items()))


def how_many(usual, full):
    """The number of inputs that one test draws. The quick run takes a fifth."""
    if FULL:
        return full
    return usual // 5 if QUICK else usual


def sample(items, count):
    """`count` evenly spaced items, or all of them under `pytest --full`."""
    items = list(items)
    if FULL or len(items) <= count:
        return items
    return [items[index * len(items) // count] for index in range(count)]
