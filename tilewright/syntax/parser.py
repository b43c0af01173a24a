"""xDSL's parser, taught to read MLIR as Triton prints it.

`tests/test_xdsl_gaps.py` shows when each part can go.
"""

import re
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NoReturn, Self, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IntegerType,
    LocationAttr,
    TensorType,
    UnitAttr,
    UnknownLoc,
    UnregisteredOp,
    VectorType,
)
from xdsl.ir import Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import Parser, ParserState
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tilewright.dialects import upstream
from tilewright.dialects.shapes import element_of
from tilewright.limits import MAX_INTEGER_BITS, MAX_NESTING, MAX_TILE_ELEMENTS, MAX_TILE_RANK
from tilewright.syntax.lexer import FastLexer
from tilewright.syntax.locations import LocationReader
from tilewright.syntax.repeats import Line, Repeats, line_at

_Item = TypeVar("_Item")

_COMMON_TYPE = re.compile(r"(?:tensor|!tt\.ptr)<[\w!.]*+(?:<\w*+>)?>|(?:[if]\d++|index)(?![\w$.])")
_NUMBERING = re.compile(r"(?:_[0-9]++)++$")
_LOOP_HINT = "llvm.loop_annotation"
"""Advice to Triton's own LLVM, in attributes that xDSL cannot hold. It is read and dropped."""
_GPU_DIALECTS = ("ttg.", "ttng.", "triton_gpu.")
_COMPLETE_DIALECTS = ("tt.", "tts.")
"""An unknown op in one of these is a mistake, even where unregistered ops are allowed."""
_HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]")
_UNEXPECTED_TYPE = re.compile(r"Unexpected attribute (.*)")
_AFTER_AN_OP = {
    MLIRTokenKind[name]
    for name in ("PERCENT_IDENT", "BARE_IDENT", "STRING_LIT", "CARET_IDENT", "R_BRACE", "EOF")
}


class _Scope(dict[str, tuple[SSAValue, ...]]):
    """xDSL copies all names for each region, which is quadratic. Ours are dropped at the region's end."""

    def copy(self) -> Self:
        return self


class TritonParser(Parser):
    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, "", name)
        input = Input(text, name)
        self._lexer = FastLexer(input)
        self._parser_state = ParserState(self._lexer)
        self._text = text
        self._locations = LocationReader(input)
        self._types: dict[str, TypeAttribute] = {}
        self._depth = 0
        self.ssa_values = _Scope()
        self.repeats = Repeats()
        self.offsets: dict[Operation, int] = {}
        """Where each op starts in the text."""

    @property
    def end_of_last_token(self) -> int:
        return self._lexer.previous_end

    def raise_error(
        self, msg: str, at_position: Span | int | None = None, end_position: int | None = None
    ) -> NoReturn:
        """What is missing at the end of a line is reported there, as in MLIR, and not at the next op."""
        token = self._current_token
        end = self.end_of_last_token
        is_at_token = at_position is None or at_position is token.span
        if is_at_token and token.kind in _AFTER_AN_OP and "\n" in self._text[end : self.pos]:
            at_position = max(end - 1, 0)
        super().raise_error(msg, at_position, end_position)  # type: ignore[arg-type]

    def parse_optional_operation(self) -> Operation | None:
        """xDSL would report undefined names where their scope ends, and give no reason for a stray token."""
        op = super().parse_optional_operation()
        if op is None:
            self._check_end_of_block()
        elif not self._depth:
            for name, values in self.forward_ssa_references.items():
                users = (use.operation for value in values.values() for use in value.uses)
                first = min((self.offsets[user] for user in users if user in self.offsets), default=None)
                self.raise_error(f"%{name} is not defined", first)
        return op

    def _check_end_of_block(self) -> None:
        token = self._current_token
        if token.kind is MLIRTokenKind.EOF:
            self.raise_error("the input ends before the '}' of a region")
        if not self._depth or token.kind not in (MLIRTokenKind.R_BRACE, MLIRTokenKind.CARET_IDENT):
            self.raise_error(f"expected an op, not {token.text[:40]!r}", self.pos)
        if token.kind is MLIRTokenKind.R_BRACE:
            for name, (first, *_) in self.forward_block_references.items():
                self.raise_error(f"the block ^{name} is not defined", first)

    def _parse_repeat(self, line: Line) -> Operation | None:
        if (op := self.repeats.build(line, self.ssa_values)) is not None:
            name = Span(self.pos, self.pos + len(line.result) + 1, self._lexer.input)
            op.location, end = self._locations.read(line.end)
            self._resume_from(end)
            self._register_ssa_definition(line.result, op.results, name)
        return op

    def _parse_anew(self, line: Line | None) -> Operation:
        op = super().parse_operation()
        if line is not None and not op.regions:
            self.repeats.learn(line, op, self.ssa_values)
        return op

    def parse_operation(self) -> Operation:
        start = self.pos
        line = line_at(self._text, start)
        try:
            op = (line and self._parse_repeat(line)) or self._parse_anew(line)
        except VerifyException as error:
            if not (type := _UNEXPECTED_TYPE.fullmatch(str(error))):
                raise
            self.raise_error(f"this op does not take {type[1]}", start)
        self.offsets[op] = start
        if isinstance(op.location, UnknownLoc):
            op.location = self._locations.at(start)
        op.attributes.pop(_LOOP_HINT, None)
        return op

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        super()._register_ssa_definition(name, values, span)
        for value in values:
            # xDSL prints the second value called `x` as `x_1`, even if that is another value's name.
            # And of `_1` it leaves an empty name, which it then cannot copy.
            if value.name_hint is not None and (not value.name_hint or value.name_hint[-1].isdigit()):
                value.name_hint = _NUMBERING.sub("", value.name_hint) or None

    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Any:
        if attr_name.startswith("llvm.loop_") and self._current_token.kind is MLIRTokenKind.LESS:
            self._parse_dialect_symbol_body()
            return UnitAttr()
        if attr_name.startswith(_GPU_DIALECTS):
            reason = f'{attr_name} is of Triton\'s GPU stage; give the IR of the stage before, asm["ttir"]'
            self.raise_error(reason, self._text.rfind(attr_name, 0, self.pos))
        return super()._parse_dialect_type_or_attribute_body(
            attr_name, is_type, is_opaque, starting_opaque_pos
        )

    def _get_op_by_name(self, name: str) -> type[Operation]:
        dialects = self._parser_state.dialect_stack
        kind = upstream.op_named(name) or self.ctx.get_optional_op(name, dialect_stack=dialects)
        if kind and not (issubclass(kind, UnregisteredOp) and name.startswith(_COMPLETE_DIALECTS)):
            return kind
        self.raise_error(f"unknown op '{name}'", self._text.rfind(name.partition(".")[0], 0, self.pos))

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        if self._depth >= MAX_NESTING:
            self.raise_error(f"regions nest deeper than the limit of {MAX_NESTING}")
        outer_names = len(self.ssa_values)
        self._depth += 1
        region = super().parse_optional_region(arguments)
        self._depth -= 1
        while len(self.ssa_values) > outer_names:
            self.ssa_values.popitem()
        return region

    def parse_comma_separated_list(
        self, delimiter: Parser.Delimiter, parse: Callable[[], _Item], context_msg: str = ""
    ) -> list[_Item]:
        if delimiter is Parser.Delimiter.PAREN and self._parser_state.dialect_stack[-1] == "scf":
            # MLIR leaves out the parentheses around one result type, and around no arguments of `scf.while`.
            kind = self._current_token.kind
            if kind is not MLIRTokenKind.L_PAREN:
                return [] if kind is MLIRTokenKind.COLON else [parse()]
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def parse_optional_location(self) -> LocationAttr | None:
        token = self._current_token
        if token.kind is not MLIRTokenKind.BARE_IDENT or token.text != "loc":
            return None
        location, end = self._locations.read(token.span.end)
        self._resume_from(end)
        return location

    def _parse_alias_def(self) -> None:
        end = self._locations.end_of_definition(self._current_token.text)
        if end is not None and end > self.pos:
            self._resume_from(end)
        else:
            super()._parse_alias_def()
        if self._current_token.kind is MLIRTokenKind.EOF and not self.offsets:
            self.raise_error("the input holds aliases, but no op")

    def parse_optional_type(self) -> TypeAttribute | None:
        start = self.pos
        match = _COMMON_TYPE.match(self._text, start)
        if match and (known := self._types.get(match[0])) is not None:
            self._resume_from(match.end())
            return known
        type = super().parse_optional_type()
        if isinstance(type, TensorType | VectorType):
            self._check_size(type.get_shape(), start)
        if match and type is not None:
            self._types[match[0]] = type
        return type

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        start = self.pos
        type = super()._parse_optional_integer_or_float_type()
        if isinstance(type, IntegerType) and type.bitwidth > MAX_INTEGER_BITS:
            self.raise_error(f"this integer is wider than the limit of {MAX_INTEGER_BITS} bits", start)
        if isinstance(type, IntegerType) and type.bitwidth == 0:
            self.raise_error("an integer must have at least one bit", start)
        if isinstance(type, AnyFloat) and type.bitwidth > 64:  # xDSL cannot hold their constants.
            self.raise_error(f"{type} is not supported: the widest float is f64", start)
        return type

    def _check_size(self, shape: Sequence[int], start: int) -> None:
        if len(shape) > MAX_TILE_RANK:
            self.raise_error(f"this tensor has {len(shape)} axes, past the limit of {MAX_TILE_RANK}", start)
        if (size := prod(max(length, 1) for length in shape)) > MAX_TILE_ELEMENTS:
            self.raise_error(f"this tensor has {size} elements, past the limit of {MAX_TILE_ELEMENTS}", start)

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """Hexadecimal floats are bits, and a splat holds its element once, whatever its shape."""
        start = self.pos
        self.parse_punctuation("<", " in dense attribute")
        if self._current_token.kind in (MLIRTokenKind.STRING_LIT, MLIRTokenKind.GREATER):
            self._resume_from(start)
            return super().parse_dense_int_or_fp_elements_attr(type)
        literals, shape = self._parse_tensor_literal()
        self.parse_punctuation(">", " in dense attribute")
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()
        if shape and shape != list(type.get_shape()):
            self.raise_error(f"a literal of shape {shape} cannot have the type {type}", start)
        data = b"".join(self._element_bytes(literal, type.element_type) for literal in literals)
        return DenseIntOrFPElementsAttr(type, BytesAttr(data))

    def _parse_dense_literal_type(self) -> Any:
        """xDSL's test of the type takes longer than reading a whole op."""
        start = self.pos
        type = self.parse_optional_type()
        is_static = isinstance(type, TensorType) and type.has_static_shape()
        if is_static and type is not None and isinstance(element_of(type), IntegerType | AnyFloat):
            return type
        self._resume_from(start)
        return super()._parse_dense_literal_type()

    def _element_bytes(self, literal: Parser._TensorLiteralElement, element: Any) -> bytes:
        if not isinstance(element, AnyFloat):
            single = DenseIntOrFPElementsAttr.from_list(
                TensorType(element, [1]), [literal.to_type(self, element)]
            )
            return single.data.data
        if not _HEXADECIMAL.match(self._text, literal.span.start):
            return element.pack([literal.to_float(self)])
        if not isinstance(literal.value, int) or literal.value.bit_length() > element.bitwidth:
            self.raise_error(f"these bits do not fit {element}", literal.span)
        return literal.value.to_bytes(element.compile_time_size, "little")
