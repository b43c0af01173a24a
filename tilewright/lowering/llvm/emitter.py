"""The state of printing one function, and the dispatch of each op to its rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, singledispatch

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.flow import terminator
from tilewright.dialects import cpu
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.builder import Builder, Variable
from tilewright.lowering.llvm.routines import Routine
from tilewright.lowering.llvm.values import Index, Value
from tilewright.processors import Processor
from tilewright.syntax.diagnostics import error_at

ARENA = Value("%arena", "ptr")
HOST = Value("%host", "ptr")


@dataclass
class Module:
    """What the functions of one kernel share."""

    processor: Processor
    declarations: dict[str, str] = field(default_factory=dict)
    routines: dict[Routine, None] = field(default_factory=dict)
    outlined: dict[str, str] = field(default_factory=dict)
    """The symbol of each function but the kernel, by its text."""
    sites: dict[Operation, int] = field(default_factory=dict)
    """The assertions and prints, with the number that the code reports each by."""
    memos: dict[Operation, int] = field(default_factory=dict)


class Emitter:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.processor = module.processor
        self.code = Builder(module.declarations)
        self.values: dict[SSAValue, Value] = {}
        """Scalars, vectors, and the addresses of the tiles whose types do not say where they are."""
        self.kept_locks: dict[Operation, Variable] = {}
        self.group_size = 1
        self._rules = (
            elementwise.QUIETING_RULES if self.processor.keeps_signalling_nans else elementwise.RULES
        )

    @cached_property
    def scratch(self) -> Value:
        """Stack space for the widest vector, which any access may overwrite."""
        return self.code.stack_slot("[64 x i64]")

    def value(self, value: SSAValue) -> Value:
        if (known := self.values.get(value)) is not None:
            return known
        owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        assert owner is not None
        if isinstance(value.type, TensorType) and isinstance(place := value.type.encoding, cpu.ArenaAttr):
            return self.code.offset(ARENA, place.offset.data)
        raise error_at(owner, "gives a value that has no place: not all passes of `cpu` have run")

    def index(self, value: SSAValue | int) -> Index:
        """An integer as an `i64`, or as its number if that is known."""
        if isinstance(value, int):
            return value
        known = self.value(value)
        if known.lanes == 1 and known.text[-1].isdigit() and known.is_constant:
            return int(known.text)
        return self.code.resize(known, "i64")

    def call(
        self, routine: Routine, arguments: Sequence[Value], element: str = "void", lanes: int = 1
    ) -> Value:
        self.module.routines[routine] = None
        return self.code.call(routine.symbol, arguments, element, lanes)

    def emit_ops(self, block: Block) -> None:
        """All but a terminator."""
        for op in block.ops:
            if op.name not in _TERMINATORS:
                self.emit_op(op)

    def emit_op(self, op: Operation) -> None:
        rule = self._rules.get(op.name)
        if rule is None or isinstance(op.results[0].type, TensorType):
            emit(op, self)
        else:
            self.values[op.results[0]] = rule(self.code, op, [self.value(each) for each in op.operands])

    def apply(self, body: Block, arguments: Sequence[Value]) -> list[Value]:
        """What a body of scalar ops yields. If they are all elementwise, the arguments may be vectors."""
        self.values.update(zip(body.args, arguments, strict=True))
        self.emit_ops(body)
        return [self.value(value) for value in terminator(body).operands]


_TERMINATORS = ("tt.return", "scf.yield", "scf.condition", "cpu.yield")


@singledispatch
def emit(op: Operation, emitter: Emitter) -> None:
    raise error_at(op, "is not supported by the native engine")
