"""How names, literals and types are written in C++. No text of the input reaches the output another way."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute

from tilewright.dialects import pto

_TAKEN_WORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield
compl concept const const_cast consteval constexpr constinit continue decltype default delete do double
dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
true try typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq main std
pto cce half errno stdin stdout stderr linux unix assert trap block_idx block_num NULL EOF NAN INFINITY AICORE
DYNAMIC MGATHER MSCATTER set_flag wait_flag pipe_barrier get_buf rls_buf get_block_idx get_block_num
get_subblockid get_subblockdim set_mask_norm set_vector_mask set_ffts_base_addr ffts_cross_core_sync
wait_flag_dev set_intra_block wait_intra_block Tile TileType GlobalTensor Shape Stride Layout BLayout SLayout
PadValue CompactMode TPipe Direction TileSplitAxis RoundMode SaturationMode CmpMode AtomicType ReluPreMode
STPhase AccToVecMode MaskPattern QuantType HistByte Coalesce GatherOOB ScatterOOB ScatterAtomicOp
MrgSortExecutedNumList TRandomKey TRandomCounter abort exit printf BUFSIZ MAXFLOAT by_dma
"""
_TAKEN = frozenset(_TAKEN_WORDS.split())
# The headers' constants and typedefs.
_TAKEN_FAMILIES = re.compile(
    r"(PIPE|EVENT|PTO|ACL|U?INT\d*)_[A-Z0-9_]*[A-Z0-9]|(u?int\d+|\w*(float|char|event|pipe|size)\w*)_t"
)
# What may be an instruction, which a variable would hide, or a macro of the C library.
_LOOKS_TAKEN = re.compile(r"([TE][A-Z0-9]{2}|[A-Z][A-Z0-9]*_)[A-Z0-9_]*(?<!_)|(M|SYS)_\w*(?<!_)")

_LONGEST_COMMENT = 160
_SCALARS = {
    "index": "int64_t",
    "i1": "bool",
    "f16": "half",
    "bf16": "bfloat16_t",
    "f32": "float",
    "f64": "double",
    "f8E8M0FNU": "float8_e8m0_t",
}


class Names:
    """Hands out distinct identifiers, each as close to its hint as C++ allows."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()

    def fresh(self, hint: str, linked: bool = False) -> str:
        """The host knows a `linked` name, so that is changed only if it is certain to be taken."""
        stem = re.sub(r"_{2,}", "_", re.sub(r"[^A-Za-z0-9_]", "_", hint))
        if not re.match(r"[A-Za-z]|_[a-z]", stem):
            stem = f"v{stem}"
        if stem in _TAKEN or _TAKEN_FAMILIES.fullmatch(stem) or (not linked and _LOOKS_TAKEN.fullmatch(stem)):
            stem += "_"
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem.rstrip('_')}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def string_literal(text: str) -> str:
    safe = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return '"' + "".join("\\n" if piece == "\\012" else piece for piece in safe) + '"'


def comment(text: str) -> str:
    """One line of ASCII. A backslash at its end, or the trigraph for one, would swallow the next line."""
    printable = "".join(each if " " <= each <= "~" else "?" for each in text[:_LONGEST_COMMENT])
    return "// " + printable.replace("??/", "? /").rstrip("\\ ")


def scalar_type(type: Attribute) -> str | None:
    name = str(type)
    if match := re.fullmatch(r"(u|s?)i(8|16|32|64)", name):
        return f"{match[1].strip('s')}int{match[2]}_t"
    if name.startswith(("f8E4M3", "f8E5M2")):
        return f"float8_{name[2:6].lower()}_t"
    return _SCALARS.get(name)


def element_type(type: Attribute) -> str:
    """That of a pointer, a view or a tile, whose verifiers admit only types that C++ has."""
    text = scalar_type(pto.element_type_of(type))
    assert text is not None
    return text


def literal(value: IntegerAttr | FloatAttr) -> str:
    number = value.value.data
    type = scalar_type(value.type)
    if type == "bool":
        return "true" if number else "false"
    if isinstance(number, int):
        return "INT64_MIN" if number == -(1 << 63) else f"{number}{'u' * (number >= 1 << 63)}"
    if math.isfinite(number):
        digits = next(
            (text for n in range(1, 10) if _reads_back(text := f"{number:.{n}g}", value)), repr(number)
        )
        text = f"{float(digits)!r}{'f' * (type != 'double')}"
    else:
        text = '__builtin_nanf("")' if math.isnan(number) else f"{'-' * (number < 0)}__builtin_inff()"
    return text if type in ("float", "double") else f"{type}({text})"


def _reads_back(text: str, value: IntegerAttr | FloatAttr) -> bool:
    try:
        return isinstance(value, FloatAttr) and FloatAttr(float(text), value.type) == value
    except OverflowError:
        return False


def camel_case(keyword: str) -> str:
    return keyword.title().replace("_", "")


def template(name: str, arguments: Sequence[object], defaults: Sequence[object] = ()) -> str:
    """`name<arguments>`, less the trailing arguments at their `defaults`. Both lists end together."""
    kept = list(arguments)
    for default in reversed(defaults):
        if kept[-1] != default:
            break
        kept.pop()
    return f"{name}<{', '.join(map(str, kept))}>" if kept else name


def tile_type(tile: pto.Tile, arch: str) -> str:
    blayout = "col_major" if (tile.space, arch) == ("left", "a5") else tile.blayout
    arguments = [
        f"TileType::{tile.space.title()}",
        element_type(tile.element),
        *tile.shape,
        f"BLayout::{camel_case(blayout)}",
        *(-1 if size is None else size for size in tile.valid),
        f"SLayout::{camel_case(tile.slayout)}",
        tile.fractal,
        f"PadValue::{camel_case(tile.pad)}",
        f"CompactMode::{camel_case(tile.compact)}",
    ]
    defaults = (
        "BLayout::RowMajor",
        *tile.shape,
        "SLayout::NoneBox",
        512,
        "PadValue::Null",
        "CompactMode::Null",
    )
    return template("Tile", arguments, defaults)
