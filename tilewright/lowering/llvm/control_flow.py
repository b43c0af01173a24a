"""The rules for `scf`. What a loop or branch carries lives in a variable, or in a tile of its own."""

from collections.abc import Sequence
from contextlib import ExitStack

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from tilewright.lowering.llvm.code import Value, Variable, constant
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.fusion import is_tile
from tilewright.lowering.llvm.host import poll
from tilewright.lowering.llvm.lifetimes import sent_by
from tilewright.lowering.llvm.program import Program, rule
from tilewright.lowering.llvm.sweep import sweep
from tilewright.lowering.llvm.tiles import Buffer


class _Carried:
    """The places of the values `owners`, which other values may later take as theirs too."""

    def __init__(self, program: Program, op: Operation, owners: Sequence[SSAValue]) -> None:
        self._program, self._op = program, op
        self.places = [
            program.allocate(value, op)
            if is_tile(value)
            else Variable(program.code, llvm_element(value.type, op))
            for value in owners
        ]

    def start_as(self, values: Sequence[SSAValue]) -> None:
        for place, value in zip(self.places, values):
            if isinstance(place, Variable):
                place.set(self._program.scalars[value])
                continue
            for cursor, _ in sweep(self._program, self._op, place.lengths).steps():
                place.store(cursor.point, cursor.at(value, cursor.point))

    def bind(self, values: Sequence[SSAValue]) -> None:
        for place, value in zip(self.places, values):
            if isinstance(place, Variable):
                self._program.scalars[value] = place.get()
            else:
                self._program.buffers[value] = place

    def receive(self, block: Block) -> None:
        """Emit a block, and take what it ends with: all at once, as tiles may swap places."""
        program, end = self._program, block.last_op
        assert end is not None
        program.emit_block(block)
        addresses = {place.address for place in self.places if isinstance(place, Buffer)}
        copies = []
        with ExitStack() as stack:
            for place, value in zip(self.places, sent_by(end)):
                if isinstance(place, Variable):
                    place.set(program.scalars[value])
                    continue
                source = program.buffers[value]
                if source.address in addresses and source.address != place.address:
                    held = stack.enter_context(program.scratch(source.element, source.lengths))
                    held.copy_from(source)
                    source = held
                copies.append((place, source))
            for place, source in copies:
                place.copy_from(source)
        program.finish(end)


@rule("scf.for")
def _for(program: Program, op: scf.ForOp) -> None:
    code, body, carried = program.code, op.body.block, _Carried(program, op, op.results)
    program.has_loops = True
    carried.start_as(op.iter_args)
    work = program.work
    # Counting in 64 bits, the last step of a narrower counter cannot overflow.
    with code.loop(*map(program.index, (op.lb, op.ub, op.step))) as counter:
        program.scalars[body.args[0]] = code.resize(constant(counter), llvm_element(op.lb.type, op))
        carried.bind(body.args[1:])
        carried.receive(body)
        poll(program, since=work)
    carried.bind(op.results)


@rule("scf.while")
def _while(program: Program, op: scf.WhileOp) -> None:
    before, after = op.before_region.block, op.after_region.block
    tested, passed = _Carried(program, op, before.args), _Carried(program, op, op.results)
    program.has_loops = True
    tested.start_as(op.arguments)
    passed.bind(after.args)  # So that the test can compute tiles in their place.

    def test() -> Value:
        assert before.last_op is not None
        tested.bind(before.args)
        passed.receive(before)
        return program.scalars[before.last_op.operands[0]]

    work = program.work
    with program.code.repeat(test):
        passed.bind(after.args)
        tested.receive(after)
        poll(program, since=work)
    passed.bind(op.results)
    for place in tested.places:
        if isinstance(place, Buffer):
            program.arena.release(place)


@rule("scf.if")
def _if(program: Program, op: scf.IfOp) -> None:
    chosen = _Carried(program, op, op.results)
    for is_taken in program.code.branches(program.scalars[op.cond]):
        if blocks := (op.true_region if is_taken else op.false_region).blocks:
            chosen.receive(blocks[0])
    chosen.bind(op.results)
