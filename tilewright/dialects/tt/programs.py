"""Functions, and what a program can ask of the grid or tell the user."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    SymbolNameConstraint,
    SymbolRefAttr,
    i1,
    i32,
)
from xdsl.dialects.utils import parse_func_op_like, print_func_op_like
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsolatedFromAbove,
    IsTerminator,
    MemoryWriteEffect,
    Pure,
    SymbolOpInterface,
    SymbolTable,
)

from tilewright.dialects.forms import CustomSyntaxOp, parse_after, print_parts, require
from tilewright.dialects.shapes import element_of
from tilewright.dialects.traits import HasFolds
from tilewright.dialects.tt.combining import ReturnLikeOp
from tilewright.dialects.tt.keywords import GRID_AXES
from tilewright.dialects.tt.types import is_tile

_SIGNATURE = ("sym_name", "function_type", "sym_visibility", "arg_attrs", "res_attrs")


@irdl_op_definition
class FuncOp(IRDLOperation):
    """A kernel if it is public, or else a function that kernels call."""

    name = "tt.func"

    body = region_def()
    sym_name = prop_def(SymbolNameConstraint())
    function_type = prop_def(FunctionType)
    sym_visibility = opt_prop_def(StringAttr)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), HasFolds())

    def __init__(
        self,
        name: str,
        inputs: Sequence[Attribute],
        outputs: Sequence[Attribute] = (),
        body: Region | None = None,
        visibility: str | None = "public",
    ) -> None:
        super().__init__(
            regions=[Region(Block(arg_types=inputs)) if body is None else body],
            properties={
                "sym_name": StringAttr(name),
                "function_type": FunctionType.from_lists(inputs, outputs),
                "sym_visibility": StringAttr(visibility) if visibility else None,
            },
        )

    @property
    def is_public(self) -> bool:
        return self.sym_visibility is None or self.sym_visibility.data == "public"

    def verify_(self) -> None:
        inputs = self.function_type.inputs.data
        require(
            not self.body.blocks or self.body.blocks[0].arg_types == inputs, "the body must take the inputs"
        )
        require(
            self.arg_attrs is None or len(self.arg_attrs) == len(inputs), "needs attributes for each input"
        )
        for block in self.body.blocks:
            end = block.last_op
            require(end and (end.successors or isinstance(end, ReturnOp)), "the body must end in a tt.return")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parser.parse_optional_visibility_keyword()
        name, inputs, outputs, body, attributes, arg_attrs, res_attrs = parse_func_op_like(
            parser, reserved_attr_names=_SIGNATURE
        )
        op = cls(name, inputs, outputs, body, visibility.data if visibility else None)
        op.arg_attrs = arg_attrs
        op.res_attrs = res_attrs
        op.attributes |= attributes.data if attributes else {}
        return op

    def print(self, printer: Printer) -> None:
        if self.sym_visibility:
            print_parts(printer, " ", self.sym_visibility.data)
        print_func_op_like(
            printer,
            self.sym_name,
            self.function_type,
            self.body,
            self.attributes,
            arg_attrs=self.arg_attrs,
            res_attrs=self.res_attrs,
            reserved_attr_names=_SIGNATURE,
        )


@irdl_op_definition
class ReturnOp(ReturnLikeOp):
    """Leaves a function."""

    name = "tt.return"

    traits = traits_def(IsTerminator())

    def verify_(self) -> None:
        parent = self.parent_op()
        type = parent.properties.get("function_type") if parent else None
        require(isinstance(type, FunctionType), "must be directly in a function")
        assert isinstance(type, FunctionType)
        require(self.operand_types == type.outputs.data, "must give the results that its function declares")


@irdl_op_definition
class CallOp(IRDLOperation):
    """Calls a function of the same module."""

    name = "tt.call"

    arguments = var_operand_def()
    callee = prop_def(SymbolRefAttr)
    result = var_result_def()

    assembly_format = "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $result)"

    def __init__(
        self, callee: str, arguments: Sequence[SSAValue], result_types: Sequence[Attribute] = ()
    ) -> None:
        super().__init__(
            operands=[arguments], result_types=[result_types], properties={"callee": SymbolRefAttr(callee)}
        )

    def verify_(self) -> None:
        function = SymbolTable.lookup_symbol(self, self.callee)
        require(function, f"calls {self.callee}, which is not defined")
        assert function is not None
        called = FunctionType.from_lists(self.operand_types, self.result_types)
        require(function.properties.get("function_type") == called, f"does not fit the type of {self.callee}")


class _GridOp(CustomSyntaxOp):
    axis = prop_def(IntegerAttr)
    result = result_def(i32)

    traits = traits_def(Pure())

    def __init__(self, axis: int) -> None:
        super().__init__(result_types=[i32], properties={"axis": GRID_AXES["xyz"[axis]]})

    @property
    def axis_number(self) -> int:
        return self.axis.value.data

    def verify_(self) -> None:
        GRID_AXES.verify(self.axis)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        # The oldest spelling has the axis in the attr-dict.
        attributes = parser.parse_optional_attr_dict()
        axis = None if attributes else GRID_AXES.parse(parser)
        attributes |= parser.parse_optional_attr_dict()
        return cls.assemble(parser, [], [], [parse_after(parser, ":")], attributes, axis=axis)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", GRID_AXES.name_of(self.axis))
        self.print_attributes(printer, ["axis"])
        print_parts(printer, " : ", self.result.type)


@irdl_op_definition
class GetProgramIdOp(_GridOp):
    """This program's place along one axis of the grid."""

    name = "tt.get_program_id"


@irdl_op_definition
class GetNumProgramsOp(_GridOp):
    """The grid's size along one axis."""

    name = "tt.get_num_programs"


@irdl_op_definition
class AssertOp(CustomSyntaxOp):
    """Stops the launch with `message` unless all elements hold."""

    name = "tt.assert"

    condition = operand_def()
    message = prop_def(StringAttr)
    # Triton 3.0 says here what later releases leave to the location.
    file = opt_prop_def(StringAttr)
    func = opt_prop_def(StringAttr)
    line = opt_prop_def(IntegerAttr)

    traits = traits_def(MemoryWriteEffect())

    def __init__(self, condition: SSAValue, message: str) -> None:
        super().__init__(operands=[condition], properties={"message": StringAttr(message)})

    def verify_(self) -> None:
        type = self.condition.type
        require(is_tile(type) and element_of(type) == i1, "the condition must be i1")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_unresolved_operand()
        fields: dict[str, Attribute] = {}
        for field in ("message", "file", "func", "line"):
            if parser.parse_optional_punctuation(","):
                is_line = field == "line"
                fields[field] = (
                    IntegerAttr(parser.parse_integer(), i32) if is_line else parser.parse_attribute()
                )
        attributes = parser.parse_optional_attr_dict() | fields
        return cls.assemble(parser, [condition], [parse_after(parser, ":")], [], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", [self.condition, self.message])
        if self.file is not None and self.func is not None and self.line is not None:
            print_parts(printer, ", ", [self.file, self.func, self.line.value.data])
        self.print_attributes(printer, ["message", "file", "func", "line"])
        print_parts(printer, " : ", self.condition.type)


@irdl_op_definition
class PrintOp(IRDLOperation):
    """Prints each element of its operands on a line of standard output."""

    name = "tt.print"

    args = var_operand_def()
    prefix = prop_def(StringAttr)
    hex = prop_def(BoolAttr)
    is_signed = opt_prop_def(DenseArrayBase.constr(i32), prop_name="isSigned")

    traits = traits_def(MemoryWriteEffect())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$prefix attr-dict (`:` $args^ `:` type($args))?"

    def __init__(self, prefix: str, args: Sequence[SSAValue] = (), *, hexadecimal: bool = False) -> None:
        properties = {"prefix": StringAttr(prefix), "hex": BoolAttr.from_bool(hexadecimal)}
        signs = DenseArrayBase.from_list(i32, [1] * len(args))
        super().__init__(operands=[args], properties={**properties, "isSigned": signs})

    @property
    def signs(self) -> list[bool]:
        """Whether each operand is signed. Triton 3.0 does not say, and prints them as signed."""
        stated = () if self.is_signed is None else self.is_signed.get_values()
        return [bool(stated[at]) if at < len(stated) else True for at in range(len(self.args))]

    def verify_(self) -> None:
        require(all(map(is_tile, self.operand_types)), "prints numbers, pointers or tensors of them")


class _GridDependencyOp(IRDLOperation):
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "attr-dict"


@irdl_op_definition
class GridDependencyWaitOp(_GridDependencyOp):
    """Waits for the launch before. Launches do not overlap here, so it does nothing."""

    name = "tt.grid_dependency_wait"


@irdl_op_definition
class GridDependencyLaunchDependentsOp(_GridDependencyOp):
    """Lets the next launch start early. Launches do not overlap here, so it does nothing."""

    name = "tt.grid_dependency_launch_dependents"
