"""Lists that mix integers and `index` values, held as a static array beside variadic operands."""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, IntegerType, i32, i64
from xdsl.dialects.utils import get_dynamic_index_list, split_dynamic_index_list
from xdsl.ir import SSAValue
from xdsl.parser import Parser

from tilewright.dialects.forms import require

Index = SSAValue | int
INDEX = IndexType()
STATIC_LIST = DenseArrayBase.constr(i64)


def split(indices: Sequence[Index]) -> tuple[DenseArrayBase, list[SSAValue]]:
    static, dynamic = split_dynamic_index_list(indices, DYNAMIC_INDEX)
    return _static_array(tuple(static)), dynamic


@lru_cache(maxsize=4096)
def _static_array(numbers: tuple[int, ...]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, numbers)


@lru_cache(maxsize=4096)
def i32_array(*numbers: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(i32, numbers)


def merged(static: DenseArrayBase[IntegerType], dynamic: Sequence[SSAValue]) -> list[Index]:
    return get_dynamic_index_list(static.get_values(), dynamic, DYNAMIC_INDEX)


def require_list(
    role: str, static: DenseArrayBase[IntegerType], dynamic: Sequence[SSAValue], length: int
) -> None:
    require(len(static) == length, f"needs {length} {role}")
    require(static.get_values().count(DYNAMIC_INDEX) == len(dynamic), f"the {role} do not fit their operands")


def parse_index(parser: Parser) -> Index:
    value = parser.parse_optional_operand(INDEX)
    return parser.parse_integer(allow_boolean=False) if value is None else value


def parse_label(parser: Parser, label: str) -> None:
    parser.parse_keyword(label)
    parser.parse_punctuation(":")


def parse_labelled_list(parser: Parser, label: str) -> list[Index]:
    """`label: [1, %n]`, after an optional comma."""
    parser.parse_optional_punctuation(",")
    parse_label(parser, label)
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_index(parser))


def parse_labelled_integers(parser: Parser, label: str) -> list[int]:
    parser.parse_optional_punctuation(",")
    parse_label(parser, label)
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
