"""What the Ascend passes record between the structured level and `pto`. This dialect is internal.

Their decisions are attributes, so each pass can start from printed IR.
"""

from typing import Any, ClassVar, NamedTuple, TypeVar, get_origin, get_type_hints

from xdsl.dialects.builtin import DenseArrayBase, DictionaryAttr, IndexType, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, BlockArgument, Dialect, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from tilewright.dialects import pto, tt
from tilewright.errors import CompileError

# On a function: "cube", "vector", or "second_vector" for the core that only takes part in transfers.
CORE = "ascend.core"
# On a vector function that both vector cores run, each on half of the rows.
SHARED = "ascend.shared"
# On a function, with a `WorkspaceSize`.
WORKSPACE = "ascend.workspace"
# On a load that the scalar unit's cache may serve.
CACHED = "ascend.cached"
# On a load whose masked-off elements nothing reads.
UNPADDED = "ascend.unpadded"
# On a function that does the work of this many programs, which follow each other on x.
BATCH = "ascend.batch"
# On the module, each with one of the records below.
SCHEDULE = "ascend.schedule"
DERIVED_ARGUMENTS = "ascend.derived_arguments"
PIPES = {pto.CUBE_TO_VECTOR: "ascend.cube_to_vector", pto.VECTOR_TO_CUBE: "ascend.vector_to_cube"}


class Schedule(NamedTuple):
    """How a kernel is fitted to the chip."""

    tile_words: int
    """The room, in words of 32 bits, above which a tensor is computed chunk by chunk."""
    runs_ahead: int = 1
    """Whether the cube core may work an iteration ahead of the vector cores, which takes more memory."""


class DerivedArguments(NamedTuple):
    """The arguments that follow the kernel's own."""

    sources: tuple[int, ...]
    """For each, the pointer whose address it has, as a number or with another type."""


class WorkspaceSize(NamedTuple):
    """With this, a function's last argument points to the block's share of the workspace."""

    words: int


class Pipe(NamedTuple):
    """A queue of tiles between a block's cube core and its vector cores."""

    slots: int
    slot_size: int
    split: int
    start: int
    """On a3, the word of the workspace at which its slots start. On a5 they are in the receiver's memory."""


_Record = TypeVar("_Record", bound=NamedTuple)


def _attribute_of(value: int | str | tuple[int, ...]) -> Attribute:
    if isinstance(value, tuple):
        return DenseArrayBase.from_list(i64, value)
    return IntegerAttr(value, i64) if isinstance(value, int) else StringAttr(value)


def _value_of(attribute: Attribute | None) -> Any:
    if isinstance(attribute, DenseArrayBase):
        return tuple(attribute.get_values())
    if isinstance(attribute, IntegerAttr):
        return attribute.value.data
    return attribute.data if isinstance(attribute, StringAttr) else None


def record(op: Operation, name: str, fields: NamedTuple) -> None:
    op.attributes[name] = DictionaryAttr({key: _attribute_of(each) for key, each in fields._asdict().items()})


def recorded(op: Operation, name: str, kind: type[_Record]) -> _Record | None:
    """What `record` has put on `op`, or a user has written there."""
    if (fields := op.attributes.get(name)) is None:
        return None
    given = fields.data if isinstance(fields, DictionaryAttr) else {}
    values = [
        _value_of(given[key]) if key in given else kind._field_defaults.get(key) for key in kind._fields
    ]
    expected = [get_origin(each) or each for each in get_type_hints(kind).values()]
    if list(map(type, values)) != expected:
        required = [key for key in kind._fields if key not in kind._field_defaults]
        raise CompileError(f"{name} needs the fields {', '.join(required)}, not {fields}")
    return kind._make(values)


def batch_size(function: tt.FuncOp) -> int:
    size = function.attributes.get(BATCH)
    return size.value.data if isinstance(size, IntegerAttr) else 1


def workspace_of(function: tt.FuncOp) -> BlockArgument | None:
    return function.body.block.args[-1] if WORKSPACE in function.attributes else None


@irdl_op_definition
class SendOp(IRDLOperation):
    """Passes a tensor to the other kind of core."""

    name = "ascend.send"
    tensor = operand_def()
    assembly_format = "$tensor attr-dict `:` type($tensor)"


@irdl_op_definition
class ReceiveOp(IRDLOperation):
    """The next tensor that the other kind of core has sent."""

    name = "ascend.receive"
    tensor = result_def()
    assembly_format = "attr-dict `:` type($tensor)"


@irdl_op_definition
class VectorCoreOp(IRDLOperation):
    """Which of a block's two vector cores this is."""

    name = "ascend.vector_core"
    number = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class MeetOp(IRDLOperation):
    """Waits until both vector cores have finished all their accesses so far."""

    name = "ascend.meet"
    assembly_format = "attr-dict"


@irdl_op_definition
class ElsewhereOp(IRDLOperation):
    """A value that another core has. It must turn out to be unused."""

    name = "ascend.elsewhere"
    value = result_def()
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($value)"


@irdl_op_definition
class PadOp(IRDLOperation):
    """Keeps the first `length` elements of each row. The rest become "zero", "min" or "max"."""

    name = "ascend.pad"
    T: ClassVar = VarConstraint("T", AnyAttr())
    tensor = operand_def(T)
    length = operand_def(IndexType)
    pad = prop_def(StringAttr)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$tensor `from` $length `with` $pad attr-dict `:` type($tensor)"

    def __init__(self, tensor: SSAValue, length: SSAValue, pad: str) -> None:
        super().__init__(
            operands=[tensor, length], result_types=[tensor.type], properties={"pad": StringAttr(pad)}
        )


ASCEND = Dialect("ascend", [SendOp, ReceiveOp, VectorCoreOp, MeetOp, ElsewhereOp, PadOp])
