"""The attributes of the `pto` dialect. All but two are a keyword from a fixed list."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Attribute, Data, Operation, ParametrizedAttribute, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.mlir_lexer import MLIRTokenKind


class KeywordAttr(Data[str]):
    """One of `CASES`, written `#pto.name<case>`, or `<case>` where the op implies the name."""

    CASES: ClassVar[tuple[str, ...]]

    def verify(self) -> None:
        if self.data not in self.CASES:
            raise VerifyException(f"'{self.data}' is not one of {', '.join(self.CASES)}")

    @classmethod
    def parse_case(cls, parser: AttrParser) -> str:
        """A bare case, its position in `CASES` with or without a type, or the whole attribute."""
        start = parser.pos
        if parser._current_token.kind is MLIRTokenKind.HASH_IDENT:
            attribute = parser.parse_attribute()
            case = attribute.data if isinstance(attribute, KeywordAttr) else None
        elif (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
            case = dict(enumerate(cls.CASES)).get(number)
            if parser.parse_optional_punctuation(":"):
                parser.parse_type()
        else:
            case = parser.parse_optional_identifier_or_str_literal()
        if case not in cls.CASES:
            parser.raise_error(f"expected one of {', '.join(cls.CASES)}", start)
        return case

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        if not parser.parse_optional_punctuation("<"):
            return cls.parse_case(parser)
        case = cls.parse_case(parser)
        parser.parse_punctuation(">")
        return case

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class _SpacedKeywordAttr(KeywordAttr, SpacedOpaqueSyntaxAttribute):
    """Written `#pto<name case>`."""

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


def _keywords(name: str, cases: str, base: type[KeywordAttr] = KeywordAttr) -> type[KeywordAttr]:
    fields = {"name": f"pto.{name}", "CASES": tuple(cases.split()), "__module__": __name__}
    return irdl_attr_definition(type(name.title().replace("_", "") + "Attr", (base,), fields))


# The pipe on which each kind of op runs, for the ops that name a pipe by the work that it does.
PIPE_OF_OP_KIND = {
    "TLOAD": "PIPE_MTE2",
    "TSTORE_ACC": "PIPE_FIX",
    "TSTORE_VEC": "PIPE_MTE3",
    "TMOV_M2L": "PIPE_MTE1",
    "TMOV_M2S": "PIPE_FIX",
    "TMOV_M2B": "PIPE_MTE1",
    "TMOV_M2V": "PIPE_V",
    "TMOV_V2M": "PIPE_FIX",
    "TMATMUL": "PIPE_M",
    "TVEC": "PIPE_V",
    "TVECWAIT_EVENT": "PIPE_V",
}
EVENT_IDS = 8

AddressSpaceAttr = _keywords("address_space", "zero gm mat left right acc vec bias scaling")
PipeAttr = _keywords(
    "pipe",
    "PIPE_S PIPE_V PIPE_M PIPE_MTE1 PIPE_MTE2 PIPE_MTE3 PIPE_ALL PIPE_MTE4 PIPE_MTE5 PIPE_V2 PIPE_FIX "
    "VIRTUAL_PIPE_MTE2_L1A VIRTUAL_PIPE_MTE2_L1B PIPE_NUM PIPE_UNASSIGNED",
)
EventAttr = _keywords("event", " ".join(f"EVENT_ID{number}" for number in range(EVENT_IDS)))
PipeEventTypeAttr = _keywords("pipe_event_type", " ".join(PIPE_OF_OP_KIND))
SyncOpTypeAttr = _keywords("sync_op_type", " ".join(PIPE_OF_OP_KIND))
LayoutAttr = _keywords("layout", "nd dn nz")
KernelKindAttr = _keywords("kernel_kind", "cube vector")
FuncCoreTypeAttr = _keywords("func_core_type", "AIC AIV MIX AIC_OR_AIV")
ModuleCoreTypeAttr = _keywords("module_core_type", "AIC AIV MIX")
PadModeAttr = _keywords("padmode", "PadNull PadFirstElem PadValue")
AccToVecModeAttr = _keywords(
    "acc_to_vec_mode", "single_mode_vec0 single_mode_vec1 dual_mode_split_m dual_mode_split_n"
)
MaskPatternAttr = _keywords("mask_pattern", "P0101 P1010 P0001 P0010 P0100 P1000 P1111")
BLayoutAttr = _keywords("blayout", "row_major col_major")
SLayoutAttr = _keywords("slayout", "none_box row_major col_major")
PadValueAttr = _keywords("pad_value", "null zero max min")
CompactModeAttr = _keywords("compact_mode", "null normal row_plus_one")

CmpAttr = _keywords("cmp", "eq ne lt le gt ge", _SpacedKeywordAttr)
RoundModeAttr = _keywords("round_mode", "NONE RINT ROUND FLOOR CEIL TRUNC ODD CAST_RINT", _SpacedKeywordAttr)
SaturationModeAttr = _keywords("saturation_mode", "ON OFF", _SpacedKeywordAttr)
StPhaseAttr = _keywords("st_phase", "unspecified partial final", _SpacedKeywordAttr)
AtomicTypeAttr = _keywords("atomic_type", "atomic_none atomic_add", _SpacedKeywordAttr)
ReluPreModeAttr = _keywords("relu_pre_mode", "no_relu normal_relu", _SpacedKeywordAttr)
GatherOobAttr = _keywords("gather_oob", "undefined clamp wrap zero", _SpacedKeywordAttr)
ScatterAtomicOpAttr = _keywords("scatter_atomic_op", "none add max min", _SpacedKeywordAttr)
ScatterOobAttr = _keywords("scatter_oob", "undefined skip clamp wrap", _SpacedKeywordAttr)
QuantTypeAttr = _keywords("quant_type", "INT8_SYM INT8_ASYM", _SpacedKeywordAttr)


def stated_layout(op: Operation) -> str | None:
    """The layout of global memory that a view, a load or a store is marked with."""
    layout = op.get_attr_or_prop("layout")
    return layout.data if isinstance(layout, KeywordAttr) else None


@irdl_attr_definition
class VectorFunctionAttr(ParametrizedAttribute):
    """Marks a function as vector code."""

    name = "pto.vector_function"


@irdl_attr_definition
class TileBufConfigAttr(ParametrizedAttribute):
    """The layout of a tile that is typed as a memref."""

    name = "pto.tile_buf_config"

    blayout: KeywordAttr
    slayout: KeywordAttr
    s_fractal_size: IntAttr
    pad: KeywordAttr
    compact: KeywordAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        fields: dict[str, Attribute] = {
            "blayout": BLayoutAttr("row_major"),
            "slayout": SLayoutAttr("none_box"),
            "s_fractal_size": IntAttr(512),
            "pad": PadValueAttr("null"),
            "compact": CompactModeAttr("null"),
        }

        def parse_field() -> None:
            key = parser.parse_keyword_in(fields)
            parser.parse_punctuation("=")
            default = fields[key]
            if isinstance(default, KeywordAttr):
                fields[key] = type(default)(default.parse_parameter(parser))
            else:
                fields[key] = IntAttr(parser.parse_integer())

        parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_field)
        return list(fields.values())

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(
            f"<blayout={self.blayout}, slayout={self.slayout}, s_fractal_size={self.s_fractal_size.data}, "
            f"pad={self.pad}, compact={self.compact}>"
        )
