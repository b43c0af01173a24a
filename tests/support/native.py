"""Which passes of the native engine do something to a kernel."""

import tilewright
from tilewright.passes.runner import run_passes
from tilewright.syntax.printer import print_module
from tilewright.targets import Options, find_target


def changing_passes(source, blockify=1, among=None):
    """Printing costs more than most passes do, so `among` can name the only ones to watch."""
    module, names = tilewright.parse(source), set()
    pipeline = find_target("cpu").pipeline(Options(blockify=blockify))
    watched = [place for place, each in enumerate(pipeline) if among is None or each.name in among]
    text = None
    for place, each in enumerate(pipeline[: watched[-1] + 1]):
        if place not in watched:
            run_passes(module, [each])
            text = None
            continue
        before = text or print_module(module)
        text = print_module(run_passes(module, [each]))
        if text != before:
            names.add(each.name)
    return names
