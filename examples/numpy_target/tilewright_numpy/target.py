"""The record that the entry point names."""

from xdsl.passes import ModulePass

from tilewright.targets import Options, Target, find_target, named_passes
from tilewright_numpy.emitter import emit_python
from tilewright_numpy.engine import load_python
from tilewright_numpy.passes import FloorDivisionPass


def pipeline(options: Options) -> list[ModulePass]:
    return [
        *find_target("tts").pipeline(options),
        *named_passes("tt-expand-libdevice"),
        FloorDivisionPass(),
    ]


NUMPY = Target("numpy", pipeline, emit_python, load_python)
