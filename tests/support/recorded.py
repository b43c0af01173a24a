"""Holding engines and passes to recorded cases."""

from support.corpus import ROOT

import tilewright
from tilewright.runtime.cases import KERNEL_FILE, read_case
from tilewright.runtime.reference import load_reference
from tilewright.runtime.replay import replay
from tilewright.syntax.verification import verify

EXAMPLE = ROOT / "examples" / "add"


def assert_replays(folder, kernel):
    faults = replay(read_case(folder), kernel)
    assert not faults, f"{folder}: {faults}"


def assert_engine_replays(folder, engine, source=None, **options):
    """`source` stands in for the case's own kernel."""
    assert_replays(folder, tilewright.load(source or folder / KERNEL_FILE, engine, **options))


def assert_passes_keep(folder, passes):
    """After `passes`, the case's kernel still gives its recording when interpreted. Gives the module."""
    module = tilewright.parse(folder / KERNEL_FILE)
    kernel = load_reference(module, passes)
    verify(module)
    assert_replays(folder, kernel)
    return module
