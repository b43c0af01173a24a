"""What tile ops compute within on-chip memory. Each rule takes the op, and its operands by name."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np

from tilewright.dialects import pto
from tilewright.interpreters.pto.conversion import convert, quantise
from tilewright.interpreters.pto.hazards import hazard
from tilewright.interpreters.pto.memory import OutsideTile, TileRef

_SCALED_BLOCK = 32
_LARGEST_EXACT_IN_F32 = 1 << 24

Rule = Callable[..., None]
RULES: dict[str, Rule] = {}


def _rule(*mnemonics: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(mnemonics, rule))
        return rule

    return register


def _scalar(value: Any, dtype: np.dtype) -> np.ndarray:
    return np.array(value).astype(dtype)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _rounded_remainder(to_whole: Callable[[np.ndarray], np.ndarray]) -> Callable[..., np.ndarray]:
    """What the headers compute for floats, in f32. For integers that is exact."""

    def remainder(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.dtype.kind in "iu":
            return np.fmod(a, b) if to_whole is np.trunc else np.remainder(a, b)
        dividend = a.astype(np.float32)
        divisor = b.astype(np.float32)
        rest = dividend - to_whole(dividend / divisor) * divisor
        return rest if to_whole is np.trunc else np.where(rest * divisor < 0, rest + divisor, rest)

    return remainder


def _in_f32(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda a: function(a.astype(np.float32))


_COMBINE: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "fmod": _rounded_remainder(np.trunc),
    "rem": _rounded_remainder(np.floor),
    "expdif": lambda a, b: np.exp(a - b),
}
_ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    **{
        f"t{name}{form}": combine
        for name, combine in _COMBINE.items()
        if name != "expdif"
        for form in ("", "s")
    },
    **dict.fromkeys(("tprelu", "tlrelu"), lambda a, slope: np.where(a > 0, a, a * slope)),
    "tabs": np.abs,
    "tneg": np.negative,
    "tnot": np.invert,
    "trelu": lambda a: np.maximum(a, a.dtype.type(0)),
    "texp": _in_f32(np.exp),
    "tlog": _in_f32(np.log),
    "tsqrt": _in_f32(np.sqrt),
    "trsqrt": _in_f32(lambda a: 1 / np.sqrt(a)),
    "trecip": _in_f32(np.reciprocal),
    "texpands": lambda scalar: scalar,
}


@_rule(*_ELEMENTWISE)
def _elementwise(op: pto.TileOp, dst: TileRef, tmp: TileRef | None = None, **inputs: Any) -> None:
    arrays = [
        each.read(dst.valid) if isinstance(each, TileRef) else _scalar(each, dst.dtype)
        for each in inputs.values()
    ]
    dst.write(np.broadcast_to(_ELEMENTWISE[op.mnemonic](*arrays), dst.valid))


@_rule("tdivs")
def _divide_with_scalar(op: pto.TileOp, dividend: Any, divisor: Any, dst: TileRef) -> None:
    is_in_place = isinstance(dividend, TileRef) and dividend.address == dst.address
    if is_in_place and dst.dtype.kind not in "iu" and pto.arch_of(op) == "a3":
        dst.write(dst.read() * _scalar(1 / np.float32(divisor), dst.dtype))
    else:
        _elementwise(op, dst, dividend=dividend, divisor=divisor)


@_rule("trem", "trems")
def _floored_remainder(op: pto.TileOp, dst: TileRef, tmp: TileRef, **inputs: Any) -> None:
    """a3 takes integers through f32, so it is exact only where that holds them."""
    if dst.dtype.kind in "iu" and pto.arch_of(op) == "a3":
        for each in inputs.values():
            numbers = each.read(dst.valid) if isinstance(each, TileRef) else np.array(each)
            if (np.abs(numbers.astype(np.int64)) > _LARGEST_EXACT_IN_F32).any():
                reason = f"takes integers through f32 on a3, so only up to {_LARGEST_EXACT_IN_F32}"
                raise hazard("device limit", op, reason)
    _elementwise(op, dst, **inputs)


@_rule("taxpy")
def _axpy(op: pto.TileOp, src: TileRef, scalar: Any, dst: TileRef) -> None:
    dst.write(dst.read() + src.read(dst.valid).astype(dst.dtype) * _scalar(scalar, dst.dtype))


@_rule("tpartadd", "tpartmul", "tpartmax", "tpartmin")
def _partial(op: pto.TileOp, src0: TileRef, src1: TileRef, dst: TileRef) -> None:
    first = src0.read()
    second = src1.read()
    rows, cols = np.minimum(src0.valid, src1.valid)
    dst.write(first)
    dst.write(second)
    dst.write(_COMBINE[op.mnemonic.removeprefix("tpart")](first[:rows, :cols], second[:rows, :cols]))


@_rule("tcmp", "tcmps")
def _compare(op: pto.TCmpOp | pto.TCmpSOp, dst: TileRef, **inputs: Any) -> None:
    left, right = inputs.values()
    right = right.read(left.valid) if isinstance(right, TileRef) else _scalar(right, left.dtype)
    compared = np.float16 if left.dtype == np.int16 and pto.arch_of(op) == "a3" else left.dtype
    bits = getattr(operator, op.cmpMode.data)(left.read().view(compared), right.view(compared))
    dst.as_bytes().write(np.packbits(bits, axis=1, bitorder="little").view(np.int8))


@_rule("tsel", "tsels")
def _select(op: pto.TileOp, mask: TileRef, tmp: TileRef, dst: TileRef, **choices: Any) -> None:
    rows, cols = dst.valid
    packed = mask.as_bytes().read((rows, -(-cols // 8))).view(np.uint8)
    arrays = [
        each.read(dst.valid) if isinstance(each, TileRef) else _scalar(each, dst.dtype)
        for each in choices.values()
    ]
    dst.write(np.where(np.unpackbits(packed, axis=1, count=cols, bitorder="little"), *arrays))


@_rule("trowexpand", "tcolexpand")
def _expand(op: pto.TileOp, src: TileRef, dst: TileRef) -> None:
    rows, cols = dst.valid
    dst.write(np.broadcast_to(src.read((rows, 1) if op.mnemonic == "trowexpand" else (1, cols)), dst.valid))


_EXPANDED = ("add", "sub", "mul", "div", "max", "min", "expdif")


@_rule(*(f"trowexpand{name}" for name in _EXPANDED))
def _combine_per_row(
    op: pto.TileOp, src0: TileRef, src1: TileRef, dst: TileRef, tmp: TileRef | None = None
) -> None:
    rows, cols = dst.valid
    arrays = [each.read((rows, each.valid[1]))[:, np.arange(cols) % each.valid[1]] for each in (src0, src1)]
    dst.write(_COMBINE[op.mnemonic.removeprefix("trowexpand")](*arrays))


@_rule(*(f"tcolexpand{name}" for name in _EXPANDED))
def _combine_per_column(op: pto.TileOp, src0: TileRef, src1: TileRef, dst: TileRef) -> None:
    dst.write(
        _COMBINE[op.mnemonic.removeprefix("tcolexpand")](src0.read(dst.valid), src1.read((1, dst.valid[1])))
    )


_REDUCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin")


@_rule(*(f"t{axis}{name}" for axis in ("row", "col") for name in _REDUCTIONS))
def _reduce(op: pto.TileOp, src: TileRef, dst: TileRef, tmp: TileRef | None = None) -> None:
    values = src.read() if src.dtype.kind in "iu" else src.read().astype(np.float32)
    dst.write(getattr(np, op.mnemonic[4:])(values, axis=int(op.mnemonic.startswith("trow")), keepdims=True))


@_rule("tcvt")
def _convert(op: pto.TCvtOp, src: TileRef, dst: TileRef, tmp: TileRef | None = None) -> None:
    dst.write(convert(src.read(dst.valid), dst.dtype, op.rmode.data, op.saturates(pto.arch_of(op))))


@_rule("tdequant")
def _dequantise(op: pto.TileOp, src0: TileRef, src1: TileRef, src2: TileRef, dst: TileRef) -> None:
    column = dst.valid[0], 1
    dst.write((src0.read(dst.valid).astype(np.float32) - src2.read(column)) * src1.read(column))


@_rule("tquant")
def _quantise(
    op: pto.TileOp,
    src: TileRef,
    fp: TileRef,
    dst: TileRef,
    offset: TileRef | None = None,
    tmp: TileRef | None = None,
) -> None:
    column = src.valid[0], 1
    scaled = src.read() * fp.read(column) + (offset.read(column) if offset else 0)
    dst.write(convert(scaled, dst.dtype, "RINT", saturate=True))


@_rule("tpack")
def _pack(op: pto.TileOp, src: TileRef, dst: TileRef) -> None:
    dst.write(src.read().view(dst.dtype)[:, :: src.dtype.itemsize // dst.dtype.itemsize])


def _block_scales(scales: TileRef, shape: tuple[int, int], axis: int) -> np.ndarray:
    """One scale for each element, from one for each block of them along `axis`."""
    rows, cols = (-(-size // _SCALED_BLOCK) if at == axis else size for at, size in enumerate(shape))
    return scales.read((rows, cols)).astype(np.float32).repeat(_SCALED_BLOCK, axis)[: shape[0], : shape[1]]


@_rule(*map("".join, product(("tmatmul", "tgemv"), ("", ".mx"), ("", ".acc", ".bias"))))
def _multiply(op: pto.TileOp, lhs: TileRef, rhs: TileRef, dst: TileRef, **others: TileRef) -> None:
    rows, depth = lhs.valid
    cols = rhs.valid[1]
    # Sums of 8-bit products are exact in f64, where NumPy has a fast product.
    exact: type[np.floating] = np.float64 if dst.dtype.kind in "iu" else np.float32
    left = lhs.read().astype(exact)
    right = rhs.read((depth, cols)).astype(exact)
    if "lhs_scale" in others:
        left *= _block_scales(others["lhs_scale"], (rows, depth), axis=1)
        right *= _block_scales(others["rhs_scale"], (depth, cols), axis=0)
    result = (left @ right).astype(dst.dtype)
    if "acc_in" in others:
        result += others["acc_in"].read((rows, cols))
    if "bias" in others:
        result += others["bias"].read((1, cols))
    dst.write(result)


def transferred(
    values: np.ndarray,
    space: str,
    dtype: np.dtype,
    relu: bool = False,
    fp: TileRef | None = None,
    preQuantScalar: int | None = None,
) -> np.ndarray:
    """Elements as they arrive. Only what leaves the accumulator is converted: other moves copy bits."""
    if space != "acc" and values.dtype.itemsize == dtype.itemsize:
        return values.view(dtype)
    values = np.maximum(values, 0) if relu else values
    if fp:
        return quantise(values, dtype, fp.read((1, values.shape[1])))
    return (
        values.astype(dtype)
        if preQuantScalar is None
        else quantise(values, dtype, np.array([preQuantScalar]))
    )


@_rule("tmov", "tmov.fp")
def _move(op: pto.TileOp, src: TileRef, dst: TileRef, **scales: Any) -> None:
    room = dst.valid if src.tile.space == dst.tile.space else dst.tile.shape
    shape = tuple(map(min, src.valid, room))
    relu = isinstance(op, pto.TMovOp) and op.relu
    dst.write(transferred(src.read(shape), src.tile.space, dst.dtype, relu, **scales))


@_rule("textract", "textract_fp")
def _extract(
    op: pto.TileOp, src: TileRef, row: int, col: int, dst: TileRef, fp: TileRef | None = None
) -> None:
    dst.write(transferred(src.read(dst.valid, (row, col)), src.tile.space, dst.dtype, fp=fp))


@_rule("tinsert", "tinsert_fp")
def _insert(
    op: pto.TileOp, src: TileRef, row: int, col: int, dst: TileRef, fp: TileRef | None = None
) -> None:
    dst.write(transferred(src.read(), src.tile.space, dst.dtype, fp=fp), (row, col))


def padding(tile: TileRef, shape: tuple[int, int]) -> np.ndarray:
    if tile.dtype.kind in "iu":
        low = np.iinfo(tile.dtype).min
        high = np.iinfo(tile.dtype).max
        return np.full(shape, {"min": low, "max": high}.get(tile.tile.pad, 0), tile.dtype)
    largest = np.inf if tile.dtype.itemsize > 1 else float(ml_dtypes.finfo(tile.dtype).max)
    return np.full(shape, {"min": -largest, "max": largest}.get(tile.tile.pad, 0), tile.dtype)


@_rule("tfillpad", "tfillpad_inplace", "tfillpad_expand")
def _fill_padding(op: pto.TileOp, src: TileRef, dst: TileRef) -> None:
    rows, cols = src.valid
    is_vector = dst.tile.space == "vec"
    if is_vector and src.tile.pad == dst.tile.pad and pto.arch_of(op) == "a3":
        cols += -cols % (pto.BLOCK_BYTES // dst.dtype.itemsize)
    kept = src.read((rows, min(cols, src.tile.cols))).view(dst.dtype)
    dst.write(padding(dst, (max(rows, dst.valid[0]), dst.tile.cols) if is_vector else dst.tile.shape))
    dst.write(kept)


@_rule("ttrans")
def _transpose(op: pto.TileOp, src: TileRef, tmp: TileRef, dst: TileRef) -> None:
    dst.write(src.read().T)


@_rule("tconcat")
def _concatenate(op: pto.TileOp, src0: TileRef, src1: TileRef, dst: TileRef) -> None:
    dst.write(np.hstack([each.read((dst.valid[0], each.valid[1])) for each in (src0, src1)]))


def _within(indices: np.ndarray, tile: np.ndarray) -> np.ndarray:
    if (outside := indices[(indices < 0) | (indices >= tile.size)]).size:
        raise OutsideTile(f"has the index {outside[0]}, in a tile of {tile.size} elements")
    return indices


@_rule("tgather")
def _gather(
    op: pto.TGatherOp, src: TileRef, dst: TileRef, indices: TileRef | None = None, tmp: TileRef | None = None
) -> None:
    if indices:
        dst.write(src.flat()[_within(indices.read(dst.valid), src.flat())])
        return
    assert op.maskPattern is not None
    pattern = np.array([bit == "1" for bit in reversed(op.maskPattern.data[1:])])
    picked = src.read()[:, np.resize(pattern, src.valid[1])].ravel().view(dst.dtype)
    dst.flat()[_within(np.arange(picked.size), dst.flat())] = picked


@_rule("tgatherb")
def _gather_blocks(op: pto.TileOp, src0: TileRef, src1: TileRef, dst: TileRef) -> None:
    rows, cols = dst.valid
    starts = src1.read((rows, -(-cols * dst.dtype.itemsize // pto.BLOCK_BYTES))).astype(np.int64)
    source = src0.flat().view(np.uint8)
    blocks = source[_within(np.add.outer(starts, np.arange(pto.BLOCK_BYTES)), source)]
    dst.write(blocks.reshape(rows, -1).view(dst.dtype)[:, :cols])


@_rule("tscatter")
def _scatter(op: pto.TileOp, src0: TileRef, src1: TileRef, dst: TileRef) -> None:
    dst.flat()[_within(src1.read(), dst.flat())] = src0.read(src1.valid)


@_rule("tci")
def _count(op: pto.TCIOp, start: int, dst: TileRef) -> None:
    dst.write(start + np.arange(dst.valid[1])[None] * (-1 if op.descending.value.data else 1))


@_rule("ttri")
def _triangle(op: pto.TTriOp, diagonal: int, dst: TileRef) -> None:
    above = np.subtract.outer(-np.arange(dst.valid[0]), -np.arange(dst.valid[1]))
    dst.write(above >= diagonal if op.upperOrLower.value.data else above <= diagonal)


@_rule("tprefetch", "tget_scale_addr")
def _no_values(op: pto.TileOp, **operands: Any) -> None:
    """One only warms a cache. The other moves a tile of scales, which the engine can read where it is."""
