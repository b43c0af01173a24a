"""Which passes of the native engine do something to a kernel."""

import tilewright
from tilewright.passes.runner import run_passes
from tilewright.syntax.printer import print_module
from tilewright.targets import Options, find_target


def changing_passes(source, blockify=1):
    module = tilewright.parse(source)
    text, names = print_module(module), set()
    for each in find_target("cpu").pipeline(Options(blockify=blockify)):
        before, text = text, print_module(run_passes(module, [each]))
        if text != before:
            names.add(each.name)
    return names
