"""The rules for `scf`. Scalars are carried in variables. Carried tiles have one place in the arena."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import terminator
from tilewright.lowering.llvm.builder import Variable
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.emitter import Emitter, emit
from tilewright.lowering.llvm.values import constant


class _Carried:
    def __init__(self, emitter: Emitter, op: Operation, models: Sequence[SSAValue]) -> None:
        self._emitter = emitter
        self._variables = {
            position: Variable(emitter.code, llvm_element(model.type, op))
            for position, model in enumerate(models)
            if not isinstance(model.type, TensorType)
        }

    def take(self, sources: Sequence[SSAValue]) -> None:
        for position, variable in self._variables.items():
            variable.set(self._emitter.value(sources[position]))

    def give(self, targets: Sequence[SSAValue]) -> None:
        for position, variable in self._variables.items():
            self._emitter.values[targets[position]] = variable.get()


@emit.register
def _for(op: scf.ForOp, emitter: Emitter) -> None:
    code = emitter.code
    body = op.body.block
    carried = _Carried(emitter, op, op.results)
    carried.take(op.iter_args)
    start, stop, step = map(emitter.index, op.operands[:3])
    # Counting in 64 bits, the last step of a narrower counter cannot overflow.
    with code.when(code.test("slt", start, stop)), code.counted(start, stop, step) as counter:
        emitter.values[body.args[0]] = code.resize(constant(counter), llvm_element(op.lb.type, op))
        carried.give(body.args[1:])
        emitter.emit_ops(body)
        carried.take(terminator(body).operands)
    carried.give(op.results)


@emit.register
def _while(op: scf.WhileOp, emitter: Emitter) -> None:
    before = op.before_region.block
    after = op.after_region.block
    tested = _Carried(emitter, op, before.args)
    passed = _Carried(emitter, op, after.args)
    tested.take(op.arguments)
    with emitter.code.forever() as go_on_if:
        tested.give(before.args)
        emitter.emit_ops(before)
        condition, *sent = terminator(before).operands
        passed.take(sent)
        go_on_if(emitter.value(condition))
        passed.give(after.args)
        emitter.emit_ops(after)
        tested.take(terminator(after).operands)
    passed.give(op.results)


@emit.register
def _if(op: scf.IfOp, emitter: Emitter) -> None:
    chosen = _Carried(emitter, op, op.results)
    for is_taken in emitter.code.branches(emitter.value(op.cond)):
        for block in (op.true_region if is_taken else op.false_region).blocks:
            emitter.emit_ops(block)
            chosen.take(terminator(block).operands)
    chosen.give(op.results)
