"""Compiling PTO, and running the race checker on it with made-up arguments."""

import itertools
from pathlib import Path

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.pto.origins import callees_first
from tilewright.dialects import pto
from tilewright.interpreters.pto.machine import Machine
from tilewright.interpreters.pto.memory import GlobalRef, Memory, dtype_of, on_chip_memory
from tilewright.interpreters.pto.references import new_tile
from tilewright.interpreters.pto.scalars import scalar_maker
from tilewright.passes.runner import run_passes
from tilewright.syntax.reader import parse
from tilewright.targets.pto import pto_passes

# The scalar arguments of each launch, in a cycle. Loops bounded by one run several times, once and never.
LAUNCHES = ((5,), (1,), (0,), (5, 0), (0, 5), (5, 5, 0), (5, 0, 5), (0, 5, 5))
# Never touched, so it costs no memory.
_BUFFER_BYTES = 1 << 30


EXAMPLES = Path(__file__).parents[2] / "examples"


def compiled(source, arch=None, **options):
    return run_passes(parse(source), pto_passes(arch, **options))


def _argument(value, scalar):
    if pto.space_of(value.type) == "gm":
        dtype = dtype_of(pto.element_type_of(value.type))
        pointer = GlobalRef(
            Memory(f"%{value.name_hint}", np.zeros(_BUFFER_BYTES, np.uint8), dtype.itemsize), 0, dtype
        )
        if not isinstance(value.type, MemRefType):
            return pointer
        shape = tuple(size or 64 for size in pto.view_shape(value.type))
        return pointer._replace(shape=shape, strides=tuple(step or 64 for step in value.type.get_strides()))
    if pto.space_of(value.type):
        tile = pto.tile_of(value)
        return new_tile(None, on_chip_memory("an argument", tile.size), 0, tile)
    if any(isinstance(use.operation, pto.PipeInitOp) for use in value.uses):
        # The address of a pipe's slots, clear of the planned tiles.
        return 128 << 10
    return scalar_maker(value.type)(scalar) if str(value.type)[0] in "ifb" else None


def _findings(module, launches):
    """Functions that nothing calls run together if pipes join them."""
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, func.CallOp)}
    roots = [function for function in callees_first(module) if function.sym_name.data not in called]
    joined = any(isinstance(op, pto.PipeInitOp) for op in module.walk())
    found = []
    machine = Machine(module, compute=False, report=found.append)
    for launch, group in itertools.product(launches, [roots] if joined else [[root] for root in roots]):
        calls = [(root, list(map(_argument, root.args, itertools.cycle(launch)))) for root in group]
        machine.run(calls, blocks=1)
        yield from found
        found.clear()


def hazards(module, launches=LAUNCHES):
    """Everything that the checker finds."""
    return list(_findings(module, launches))


def flag_pairs(module):
    """Each set with its wait. For a flag that a loop carries, the set before it and the wait after it too."""
    pairs, open_pairs = [], {}
    for op in module.walk():
        if isinstance(op, pto.FlagOp):
            key = op.route, op.event, pto.core_kind(op)
            pair = open_pairs.setdefault(key, [])
            pair.append(op)
            if not op.SETS and _level(op) is _level(pair[0]):
                pairs.append(open_pairs.pop(key))
    assert not open_pairs
    return pairs


def _level(op):
    parent = op.parent_op()
    return parent.parent if isinstance(parent, pto.SectionOp) else op.parent


def races_without(module, ops, launches=LAUNCHES):
    """Whether the checker finds a race once `ops` are taken out. They are put back afterwards."""
    places = []
    for op in ops:
        places.append(InsertPoint.before(op.next_op) if op.next_op else InsertPoint.at_end(op.parent))
        op.detach()
    try:
        return any(found.kind == "race" for found in _findings(module, launches))
    finally:
        for op, place in reversed(list(zip(ops, places))):
            Rewriter.insert_op(op, place)
