"""What these rewrites build over and over: slices, loops, and bodies applied to whole tensors."""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, DictionaryAttr, FunctionType, i32, i64
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from tilewright.analysis.flow import terminator
from tilewright.analysis.kinds import is_elementwise
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.tts.index_lists import Index, split
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop
from tilewright.syntax.diagnostics import error_at


def along(shape: Sequence[int], axis: int, size: int) -> list[int]:
    return [size if each == axis else whole for each, whole in enumerate(shape)]


def positions(b: TileBuilder, shape: Sequence[int], axis: int) -> SSAValue:
    """Each element's position on `axis`, with length one on the other axes."""
    return b.with_unit_axes(b.arange(shape[axis]), along([1] * len(shape), axis, shape[axis]))


def compared(b: TileBuilder, shape: Sequence[int], axis: int, predicate: str, bound: Index) -> SSAValue:
    """For each element of `shape`, how its position on `axis` compares with `bound`."""
    counts = positions(b, shape, axis)
    limit = b.splat(b.cast(b.index(bound), i32), shape_of(counts.type))
    return b.broadcast(b.compare(predicate, counts, limit), shape)


def sliced(
    b: TileBuilder, value: SSAValue, offsets: Sequence[Index], sizes: Sequence[int], steps: Sequence[int] = ()
) -> SSAValue:
    if tuple(sizes) == shape_of(value.type):
        return value
    static, dynamic = split(offsets)
    properties = {
        "static_offsets": static,
        "static_sizes": DenseArrayBase.from_list(i64, sizes),
        "static_strides": DenseArrayBase.from_list(i64, steps or [1] * len(sizes)),
    }
    type = tile_type(sizes, element_of(value.type))
    op = tensor.ExtractSliceOp.build(
        operands=[value, dynamic, [], []], result_types=[type], properties=properties
    )
    return b.insert(op).result


def sliced_on(b: TileBuilder, value: SSAValue, axis: int, start: Index, size: int, step: int = 1) -> SSAValue:
    shape = shape_of(value.type)
    offsets = [start if each == axis else 0 for each in range(len(shape))]
    return sliced(b, value, offsets, along(shape, axis, size), along([1] * len(shape), axis, step))


def with_elements(b: TileBuilder, whole: SSAValue, part: SSAValue, offsets: Sequence[Index]) -> SSAValue:
    """`whole` with `part` at `offsets`."""
    shape = shape_of(whole.type)
    sizes = shape_of(part.type)
    partial = [axis for axis, size in enumerate(sizes) if size != shape[axis]]
    for axis in partial:
        if sizes[axis] > 1:
            counts = positions(b, shape, axis)
            longer = along(shape_of(part.type), axis, shape[axis])
            picks = b.sub(counts, b.splat(b.cast(b.index(offsets[axis]), i32), shape_of(counts.type)))
            picks = b.binary(arith.MinSIOp, b.binary(arith.MaxSIOp, picks, 0), sizes[axis] - 1)
            part = b.insert(tt.GatherOp(part, b.broadcast(picks, longer), axis)).result
    result = b.broadcast(part, shape)
    for axis in partial:
        bounds = (("sge", offsets[axis]), ("slt", b.add(b.index(offsets[axis]), sizes[axis])))
        result = b.select(
            b.binary(arith.AndIOp, *(compared(b, shape, axis, *each) for each in bounds)), result, whole
        )
    return result


def counted_loop(
    b: TileBuilder,
    stop: int,
    step: int,
    initial: Sequence[SSAValue],
    body: Callable[..., Sequence[SSAValue]],
) -> Sequence[SSAValue]:
    """`body` takes a builder, the counter and the carried values, and gives the next ones."""
    if stop == step:
        return body(b, 0, *initial)
    return for_loop(b, 0, stop, initial, body, step).results


def with_shape(b: TileBuilder, op: Operation, operands: Sequence[SSAValue], shape: Sequence[int]) -> SSAValue:
    """An elementwise op again, on operands of another shape."""
    type = tile_type(shape, element_of(op.results[0].type))
    result = b.located(op).make(op.__class__, operands, type, **op.properties)
    result.name_hint = op.results[0].name_hint
    return result


def applied(b: TileBuilder, body: Region, arguments: Sequence[SSAValue]) -> list[SSAValue]:
    """What a body for scalars gives in each element of `arguments`. Both arms of a branch are computed."""
    shape = shape_of(arguments[0].type)
    tensors: dict[SSAValue, SSAValue] = dict(zip(body.block.args, arguments))

    def tensor_of(value: SSAValue) -> SSAValue:
        return tensors[value] if value in tensors else b.splat(value, shape)

    def run(block: Block) -> list[SSAValue]:
        for op in list(block.ops)[:-1]:
            if isinstance(op, arith.ConstantOp):
                tensors[op.result] = b.splat(b.insert(op.clone()).result, shape)
            elif isinstance(op, scf.IfOp) and op.results:
                arms = zip(run(op.true_region.block), run(op.false_region.block))
                tensors.update(zip(op.results, [b.select(tensor_of(op.cond), *pair) for pair in arms]))
            elif is_elementwise(op):
                tensors[op.results[0]] = with_shape(b, op, list(map(tensor_of, op.operands)), shape)
            elif isinstance(op, tt.AssertOp) and "overflow detected for operation" in op.message.data:
                continue  # Triton's debug mode puts one in every integer sum. The padding could fail it.
            else:
                raise error_at(
                    op, "is in a body that the vector core runs on all elements at once, and is no arithmetic"
                )
        return list(map(tensor_of, terminator(block).operands))

    return run(body.block)


def changed_view(b: TileBuilder, view: tts.ViewOp, shape: Sequence[int], **changes: object) -> SSAValue:
    names = ("base", "offset", "strides", "lower", "upper", "indices", "masks", "runs")
    fields = {name: changes.get(name, getattr(view, name)) for name in names}
    return b.insert(tts.ViewOp(tile_type(shape, view.element), **fields)).result  # type: ignore[arg-type]


def changed_access(b: TileBuilder, op: Operation, view: SSAValue, values: Sequence[SSAValue]) -> Operation:
    """The access `op` again, through another view."""
    assert isinstance(view.type, tts.ViewType)
    types = [view.type.tile] * len(op.results)
    return b.insert(op.create(operands=[view, *values], result_types=types, properties=op.properties))


def append_argument(function: tt.FuncOp, type: Attribute, name: str) -> BlockArgument:
    body = function.body.block
    argument = body.insert_arg(type, len(body.args))
    argument.name_hint = name
    function.function_type = FunctionType.from_lists(body.arg_types, ())
    if function.arg_attrs is not None:
        function.arg_attrs = ArrayAttr([*function.arg_attrs, DictionaryAttr({})])
    return argument
