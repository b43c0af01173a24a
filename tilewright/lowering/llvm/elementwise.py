"""One elementwise op on scalars or vectors. Floats narrower than `f32` are held as their bits."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, f16, f32, f64
from xdsl.ir import Attribute, Operation

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of
from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.values import FALSE, TRUE, Value, bytes_of, constant
from tilewright.syntax.diagnostics import error_at

Rule = Callable[[Builder, Any, Sequence[Value]], Value]


def llvm_element(type: Attribute, op: Operation) -> str:
    """How the elements of a tile that `op` uses are held."""
    element = element_of(type)
    if isinstance(element, tt.PointerType):
        return "ptr"
    if isinstance(element, IndexType):
        return "i64"
    if element in (f32, f64):
        return "float" if element == f32 else "double"
    if isinstance(element, IntegerType | AnyFloat) and element.bitwidth in (1, 8, 16, 32, 64):
        return f"i{element.bitwidth}"
    raise error_at(op, f"uses the type {element}, which the native engine does not support")


def number(value: int | float, type: Attribute, op: Operation) -> Value:
    element = element_of(type)
    held = llvm_element(type, op)
    if held in ("float", "double"):
        return Value(f"0x{struct.pack('>d', value).hex()}", held)
    if isinstance(element, AnyFloat):
        return constant(int.from_bytes(element.pack([value]), "little"), held)
    return constant(int(value), held)


def _result(op: Operation) -> str:
    return llvm_element(op.results[0].type, op)


def _instruction(opcode: str, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    return code.binary(opcode, *operands)


def _intrinsic(name: str, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    takes_poison_flag = name in ("abs", "ctlz", "cttz")
    return code.intrinsic(name, *operands, flags=[FALSE] * takes_poison_flag)


def _cast(opcode: str, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    return code.cast(opcode, operands[0], _result(op))


def _resize(extension: str, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    return code.resize(operands[0], _result(op), extension)


def _convert_float(opcode: str, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    """Of the narrow floats, only `f16` gets here, and only if the CPU converts it."""
    source = (
        code.cast("bitcast", operands[0], "half") if element_of(op.operands[0].type) == f16 else operands[0]
    )
    if element_of(op.results[0].type) == f16:
        return code.cast("bitcast", code.cast(opcode, source, "half"), "i16")
    return code.cast(opcode, source, _result(op))


def _library(name: str, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    """The C library's function, a lane at a time."""
    values = code.unify(*operands)
    element = values[0].element
    lanes = values[0].lanes
    symbol = name + "f" * (element == "float")
    return code.pack(
        [code.call(symbol, [code.lane(each, at) for each in values], element) for at in range(lanes)]
    )


def _rounded_division(rounds_up: bool, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    is_signed = op.name.endswith("si")
    quotient, rest = (
        code.binary(("s" if is_signed else "u") + opcode, *operands) for opcode in ("div", "rem")
    )
    is_positive = code.compare("sge", code.binary("xor", rest, operands[1]), 0) if is_signed else True
    moves = code.all_of([code.compare("ne", rest, 0), is_positive if rounds_up else code.negate(is_positive)])
    return code.select(moves, code.binary("add", quotient, 1 if rounds_up else -1), quotient)


def _add_to_pointer(code: Builder, op: tt.AddPtrOp, operands: Sequence[Value]) -> Value:
    pointer = element_of(op.result.type)
    assert isinstance(pointer, tt.PointerType)
    size = bytes_of(llvm_element(pointer.pointee, op))
    return code.offset(operands[0], code.mul(code.resize(operands[1], "i64"), size))


def _compare_magnitude(predicate: str, code: Builder, op: Operation, operands: Sequence[Value]) -> Value:
    infinity = Value("0x7FF0000000000000", operands[0].element)
    return code.compare(predicate, code.intrinsic("fabs", operands[0]), infinity, "fcmp")


def _family(rule: Callable[..., Value], dialect: str, entries: str) -> dict[str, Rule]:
    """Rules from entries such as `addi:add`, or `sqrt` where MLIR and LLVM agree on the name."""
    pairs = (entry.split(":") for entry in entries.split())
    return {f"{dialect}.{pair[0]}": partial(rule, pair[-1]) for pair in pairs}


RULES: dict[str, Rule] = {
    **_family(
        _instruction, "arith", "addi:add subi:sub muli:mul divsi:sdiv divui:udiv remsi:srem remui:urem"
    ),
    **_family(_instruction, "arith", "andi:and xori:xor shli:shl shrsi:ashr shrui:lshr"),
    **_family(_instruction, "arith", "addf:fadd subf:fsub mulf:fmul divf:fdiv remf:frem"),
    **_family(_intrinsic, "arith", "minsi:smin maxsi:smax minui:umin maxui:umax"),
    **_family(_intrinsic, "arith", "minnumf:minnum maxnumf:maxnum minimumf:minimum maximumf:maximum"),
    **_family(_intrinsic, "math", "absf:fabs absi:abs sqrt fma floor ceil trunc round roundeven copysign"),
    **_family(_intrinsic, "math", "ctlz cttz ctpop"),
    **_family(_library, "math", "exp exp2 expm1 log log2 log10 log1p powf:pow cbrt erf erfc"),
    **_family(_library, "math", "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"),
    **_family(_cast, "arith", "sitofp uitofp fptosi fptoui bitcast"),
    **_family(_cast, "tt", "bitcast int_to_ptr:inttoptr ptr_to_int:ptrtoint"),
    **_family(_resize, "arith", "extsi:sext extui:zext trunci:sext index_cast:sext index_castui:zext"),
    **_family(_convert_float, "arith", "extf:fpext truncf:fptrunc"),
    **_family(_compare_magnitude, "math", "isnan:uno isinf:oeq isfinite:one"),
    "arith.floordivsi": partial(_rounded_division, False),
    "arith.ceildivsi": partial(_rounded_division, True),
    "arith.ceildivui": partial(_rounded_division, True),
    "arith.ori": lambda code, op, x: TRUE if TRUE in x else code.binary("or", *x),
    "arith.negf": lambda code, op, x: code.pure(f"fneg {x[0]}", x[0].element, x[0].lanes, x[0]),
    "arith.cmpi": lambda code, op, x: code.compare(op.predicate_name, x[0], x[1]),
    "arith.cmpf": lambda code, op, x: code.compare(op.predicate_name, x[0], x[1], "fcmp"),
    "arith.select": lambda code, op, x: code.select(*x),
    "math.rsqrt": lambda code, op, x: code.binary(
        "fdiv", Value("1.0", x[0].element), code.intrinsic("sqrt", *x)
    ),
    "tt.addptr": _add_to_pointer,
}
QUIETING_RULES = RULES | _family(_intrinsic, "arith", "minnumf:minimumnum maxnumf:maximumnum")
"""For a processor whose `minnum` and `maxnum` give NaN if an operand is a signalling one."""
