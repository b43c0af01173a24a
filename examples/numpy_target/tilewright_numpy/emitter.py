"""From `tts` to a Python function that runs one program, with a line for each op."""

from collections.abc import Iterable, Iterator
from textwrap import indent

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.dialects import tt, tts
from tilewright.dialects.upstream import arith
from tilewright.targets import Options, error_at

DTYPES = {"i1": "bool_", "index": "int64"}
DTYPES |= {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
DTYPES |= {f"f{bits}": f"float{bits}" for bits in (16, 32, 64)}
FUNCTIONS = {
    "arith.addf": "add",
    "arith.addi": "add",
    "arith.andi": "bitwise_and",
    "arith.divf": "divide",
    "arith.floordivsi": "floor_divide",
    "arith.maxnumf": "fmax",
    "arith.maxsi": "maximum",
    "arith.minsi": "minimum",
    "arith.mulf": "multiply",
    "arith.muli": "multiply",
    "arith.ori": "bitwise_or",
    "arith.remsi": "fmod",
    "arith.select": "where",
    "arith.subf": "subtract",
    "arith.subi": "subtract",
    "arith.xori": "bitwise_xor",
    "math.absf": "abs",
    "math.exp": "exp",
    "math.log": "log",
    "math.sqrt": "sqrt",
}
COMPARISONS = {"eq": "==", "ne": "!=", "slt": "<", "sle": "<=", "sgt": ">", "sge": ">="}
COMPARISONS |= {"oeq": "==", "une": "!=", "olt": "<", "ole": "<=", "ogt": ">", "oge": ">="}
CASTS = {"arith.extf", "arith.extsi", "arith.index_cast", "arith.sitofp", "arith.truncf"}
# A true `i1` is -1 to signed arithmetic and 1 to NumPy, so only these take one.
ON_BOOLEANS = {"arith.andi", "arith.ori", "arith.select", "arith.xori"}
PREAMBLE = "import numpy as np\nfrom numpy import inf, nan\n\nfrom tilewright_numpy.memory import View\n\n\n"


def emit_python(module: ModuleOp, options: Options) -> str:
    if options.blockify > 1:
        raise error_at(module, "is blockified, and the numpy target runs one program at a time")
    return PREAMBLE + Emitter().function(kernel_of(module).body.block)


def kernel_of(module: ModuleOp) -> tt.FuncOp:
    return next(op for op in module.walk() if isinstance(op, tt.FuncOp) and op.is_public)


def shape_of(type: Attribute) -> tuple[int, ...]:
    return type.get_shape() if isinstance(type, TensorType) else ()


def element_of(type: Attribute) -> str:
    return str(type.element_type if isinstance(type, TensorType) else type)


def is_boolean_arithmetic(op: Operation) -> bool:
    takes_booleans = "i1" in map(element_of, op.operand_types)
    return takes_booleans and op.dialect_name() == "arith" and op.name not in ON_BOOLEANS


def dtype_of(op: Operation) -> str:
    element = element_of(op.result_types[0])
    if element not in DTYPES:
        raise error_at(op, f"gives {element}, which the numpy target lacks")
    return f"np.{DTYPES[element]}"


class Emitter:
    def __init__(self) -> None:
        self.numbers: dict[SSAValue, int] = {}

    def name(self, value: SSAValue | int | None) -> str:
        if isinstance(value, SSAValue):
            return f"v{self.numbers.setdefault(value, len(self.numbers))}"
        return repr(value)

    def names(self, values: Iterable[SSAValue | int]) -> str:
        return f"[{', '.join(map(self.name, values))}]"

    def function(self, body: Block) -> str:
        parameters = ", ".join(["grid", "program", *map(self.name, body.args)])
        return f"def kernel({parameters}):\n{self.block(body)}\n"

    def block(self, block: Block) -> str:
        return indent("\n".join(line for op in block.ops for line in self.statements(op)), "    ")

    def statements(self, op: Operation) -> Iterator[str]:
        match op:
            case tt.ReturnOp():
                yield "return"
            case tts.WriteOp():
                yield f"{self.name(op.view)}.write({self.name(op.value)})"
            case scf.ForOp():
                counter, *carried = op.body.block.args
                bounds = self.names([op.lb, op.ub, op.step])
                yield f"{self.names(carried)} = {self.names(op.iter_args)}"
                yield f"for {self.name(counter)} in np.arange(*{bounds}, dtype={self.name(op.lb)}.dtype):"
                yield self.block(op.body.block)
                yield f"{self.names(op.results)} = {self.names(carried)}"
            case scf.YieldOp():
                yield f"{self.names(op.parent.args[1:])} = {self.names(op.arguments)}"
            case _:
                expression = self.expression(op)
                yield f"{self.name(op.results[0])} = {expression}"

    def expression(self, op: Operation) -> str:
        operands = [self.name(operand) for operand in op.operands]
        shape = shape_of(op.result_types[0]) if op.results else ()
        match op:
            case _ if is_boolean_arithmetic(op):
                raise error_at(op, "takes an i1, which the numpy target does not support")
            case _ if op.name in FUNCTIONS:
                return f"np.{FUNCTIONS[op.name]}({', '.join(operands)})"
            case arith.ConstantOp() if (number := arith.constant_value(op.result)) is not None:
                return f"np.full({shape}, {number}, {dtype_of(op)})"
            case arith.CmpiOp() | arith.CmpfOp() if op.predicate_name in COMPARISONS:
                return f" {COMPARISONS[op.predicate_name]} ".join(operands)
            case _ if op.name in CASTS:
                return f"{operands[0]}.astype({dtype_of(op)})"
            case tt.GetProgramIdOp():
                return f"np.int32(program[{op.axis.value.data}])"
            case tt.GetNumProgramsOp():
                return f"np.int32(grid[{op.axis.value.data}])"
            case tt.MakeRangeOp():
                return f"np.arange({op.start.value.data}, {op.end.value.data}, dtype=np.int32)"
            case tt.SplatOp() | tt.BroadcastOp():
                return f"np.broadcast_to({operands[0]}, {shape})"
            case tt.ExpandDimsOp() | tt.ReshapeOp():
                return f"np.reshape({operands[0]}, {shape})"
            case tt.DotOp():
                return f"np.matmul({operands[0]}, {operands[1]}, dtype={dtype_of(op)}) + {operands[2]}"
            case tt.ReduceOp() if len(body := list(op.body.ops)) == 2 and body[0].name in FUNCTIONS:
                function = FUNCTIONS[body[0].name]
                return f"np.{function}.reduce({operands[0]}, {op.axis.value.data}, {dtype_of(op)})"
            case tts.ViewOp() if op.base:
                start = f"{self.name(op.base)}, {self.name(op.offset)}, {shape_of(op.result.type.tile)}"
                lists = [op.strides, op.lower, op.upper, op.indices, op.masks]
                return f"View({start}, {', '.join(map(self.names, lists))})"
            case tts.ReadOp():
                return f"{operands[0]}.read({self.name(op.other or 0)}, {dtype_of(op)})"
        raise error_at(op, "is not supported by the numpy target")
