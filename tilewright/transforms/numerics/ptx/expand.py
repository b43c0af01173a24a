"""`tt.elementwise_inline_asm`: from tensors to registers, through the instructions, and back."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod

from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of, tile_type
from tilewright.errors import CompileError
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.numerics.expression import Expr, Site
from tilewright.transforms.numerics.ptx import conversions, floats, integers, selection
from tilewright.transforms.numerics.ptx.parser import Declaration, Instruction, statements
from tilewright.transforms.numerics.ptx.registers import Register, Registers, packed, unpacked
from tilewright.transforms.numerics.ptx.step import Step

_RULES = conversions.RULES.table | floats.RULES.table | integers.RULES.table | selection.RULES.table
_HINTS = {"griddepcontrol", "prefetch", "prefetchu", "applypriority", "createpolicy", "nanosleep", "pmevent"}
_CONSTRAINT_WIDTHS = {"b": 1, "c": 16, "h": 16, "r": 32, "f": 32}
_LARGEST_PACK = 256


def _run(text: str, registers: Registers) -> None:
    for statement in statements(text):
        if isinstance(statement, Declaration):
            registers.declare(statement)
        elif isinstance(statement, Instruction):
            _execute(statement, registers)
        elif statement == "{":
            registers.open_scope()
        else:
            registers.close_scope()


def _execute(instruction: Instruction, registers: Registers) -> None:
    if instruction.name.partition(".")[0] in _HINTS or ".prefetch." in instruction.name:
        return
    step = Step(instruction, registers)
    rule, type_count = _RULES.get((step.opcode, step.type.name if step.types else ""), (None, 0))
    if rule is None or len(step.types) != type_count:
        raise step.refusal()
    rule(step)
    step.finish()


class _Groups:
    """One run of the assembly takes `pack` elements of each tensor. Triton allows any: these are neighbours.

    A scalar has a run of its own, as the first of a group.
    """

    def __init__(self, b: TileBuilder, shape: Sequence[int], pack: int) -> None:
        self._b = b
        self._whole = shape
        self._pack = pack
        self._divides = pack > 1 and pack.bit_count() == 1 and prod(shape) % pack == 0
        self.shape = shape
        if self._divides:
            *outer, last = shape if shape[-1] % pack == 0 else [prod(shape)]
            self.shape = [*outer, last // pack]

    def members(self, value: SSAValue) -> list[SSAValue]:
        if not self._divides:
            return [value] * self._pack
        members = [self._b.reshape(value, [*self.shape, *[2] * (self._pack.bit_length() - 1)])]
        while len(members) < self._pack:
            halves = [self._b.insert(tt.SplitOp(member)) for member in members]
            members = [*(half.lhs for half in halves), *(half.rhs for half in halves)]
        return members

    def joined(self, members: list[SSAValue]) -> SSAValue:
        if not self._divides:
            return members[0]
        while count := len(members) // 2:
            members = [self._b.insert(tt.JoinOp(*pair)).result for pair in zip(members, members[count:])]
        return self._b.reshape(members[0], self._whole)


def _per_register(element: Attribute, pack: int) -> int:
    """Elements of fewer than 32 bits share a register."""
    count = min(max(32 // bit_width(element), 1), pack)
    if pack % count or count.bit_count() != 1:
        raise CompileError(f"cannot put a pack of {pack} elements of {element} into whole registers")
    return count


def _inputs(op: tt.ElementwiseInlineAsmOp, site: Site, groups: _Groups, pack: int) -> Iterator[Expr | None]:
    for operand in op.args:
        element = element_of(operand.type)
        if isinstance(element, tt.PointerType):
            # Pointers are for hints, which ignore them, and for accesses, which are refused.
            yield from [None] * pack
            continue
        members = [Expr(member, site) for member in groups.members(operand)]
        count = _per_register(element, pack)
        yield from (packed(members[start : start + count]) for start in range(0, pack, count))


def _operand_registers(text: str, output_count: int, inputs: list[Expr | None]) -> list[Register]:
    constraints = [each for each in "".join(text.split()).split(",") if each and not each.startswith("~")]
    expected = [True] * output_count + [False] * len(inputs)
    if [each.startswith("=") for each in constraints] != expected:
        raise CompileError(
            f"has the constraints {text[:80]!r}, "
            f"but needs {output_count} for outputs and then {len(inputs)} for inputs"
        )
    registers = [Register(_CONSTRAINT_WIDTHS.get(each.lstrip("=&"), 64)) for each in constraints]
    tied = {str(index): index for index in range(output_count)}
    for index, value in enumerate(inputs, output_count):
        registers[index] = registers[tied.get(constraints[index], index)]
        registers[index].value = value
        registers[index].holds_pointer = value is None
    return registers


@rewrites(tt.ElementwiseInlineAsmOp)
def expand_inline_ptx(b: TileBuilder, op: tt.ElementwiseInlineAsmOp) -> Rewritten:
    pack = op.packed_element.value.data
    if not 1 <= pack <= _LARGEST_PACK:
        raise CompileError(f"must pack from 1 to {_LARGEST_PACK} elements, not {pack}")
    shapes = {shape_of(value.type) for value in (*op.args, *op.results)}
    elements = [element_of(result.type) for result in op.results]
    if len(shapes) > 1 or any(isinstance(element, tt.PointerType) for element in elements):
        raise CompileError("must give numbers, in the shape of its operands")
    site = Site(b)
    groups = _Groups(b, next(iter(shapes), ()), pack)
    counts = [_per_register(element, pack) for element in elements]
    inputs = list(_inputs(op, site, groups, pack))
    operands = _operand_registers(op.constraints.data, sum(pack // count for count in counts), inputs)

    def constant(number: float, element: Attribute) -> Expr:
        return site.constant(number, tile_type(groups.shape, element))

    _run(op.asm_string.data, Registers({f"${index}": each for index, each in enumerate(operands)}, constant))
    outputs = iter(operands)
    results = []
    for element, count in zip(elements, counts):
        values = [each.value for each in islice(outputs, pack // count)]
        written = [constant(0, element) if value is None else value for value in values]
        members = [member.value for value in written for member in unpacked(value, element, count)]
        results.append(groups.joined(members))
    return results
