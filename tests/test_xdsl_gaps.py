"""One test for each work-around for xDSL. When one fails on a new xDSL, the work-around that it names can go.

The lexer, the cache of types, the dominator tree and the walker's filter are for speed, and have no test.
"""

import pytest
from support.commands import run
from xdsl.context import Context
from xdsl.dialects import arith, get_all_dialects
from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def
from xdsl.parser import Parser
from xdsl.traits import NoMemoryEffect
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.exceptions import ParseError, VerifyException

import tilewright
from tilewright.dialects import upstream

PARAMETERS = """%n: i32, %c: i1, %z: f32, %ns: tensor<4xi32>, %cs: tensor<4xi1>, %zs: tensor<4xf32>,
  %raw: !llvm.ptr, %any: memref<*xf32>, %buffer: memref<4xf32>, %strided: memref<4xf32, strided<[2]>>"""


def function(body):
    return f"func.func @f({PARAMETERS}) {{\n{body}\nfunc.return\n}}"


def stock_parser(text):
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    return Parser(context, text)


def stock(text):
    module = stock_parser(text).parse_module()
    module.verify()
    return module


def assert_only_we_read(text):
    tilewright.parse(text)
    with pytest.raises((ParseError, VerifyException)):
        stock(text)


def each(table):
    return pytest.mark.parametrize("text", table.values(), ids=table)


UPSTREAM_OPS = {
    "arith.cmpi": "%r = arith.cmpi eq, %ns, %ns : tensor<4xi32>\n%s = arith.ori %r, %cs : tensor<4xi1>",
    "arith.cmpf": "%r = arith.cmpf oeq, %zs, %zs : tensor<4xf32>\n%s = arith.ori %r, %cs : tensor<4xi1>",
    "arith.select": "%r = arith.select %cs, %zs, %zs : tensor<4xi1>, tensor<4xf32>",
    "arith.remf": "%r = arith.remf %z, %z : f32",
    "arith.index_cast": "%r = arith.index_cast %ns : tensor<4xi32> to tensor<4xindex>",
    "arith.index_castui": "%r = arith.index_castui %n : i32 to index",
    "arith.extsi": "%r = arith.extsi %ns : tensor<4xi32> to tensor<4xi64>",
    "arith.extui": "%r = arith.extui %ns : tensor<4xi32> to tensor<4xi64>",
    "arith.trunci": "%r = arith.trunci %ns : tensor<4xi32> to tensor<4xi8>",
    "arith.sitofp": "%r = arith.sitofp %ns : tensor<4xi32> to tensor<4xf32>",
    "arith.uitofp": "%r = arith.uitofp %ns : tensor<4xi32> to tensor<4xf32>",
    "arith.fptosi": "%r = arith.fptosi %zs : tensor<4xf32> to tensor<4xi32>",
    "arith.fptoui": "%r = arith.fptoui %zs : tensor<4xf32> to tensor<4xi32>",
    "math.erfc": "%r = math.erfc %z : f32",
    "math.isnan": "%r = math.isnan %z : f32",
    "math.isinf": "%r = math.isinf %z : f32",
    "math.isfinite": "%r = math.isfinite %z : f32",
    "gpu.barrier": "gpu.barrier",
    "ttg.barrier": "ttg.barrier all",
    "llvm.intr.assume": "llvm.intr.assume %c : i1",
    "llvm.cmpxchg": """%r = "llvm.cmpxchg"(%raw, %n, %n) <{success_ordering = 6, failure_ordering = 4}>
        : (!llvm.ptr, i32, i32) -> !llvm.struct<(i32, i1)>""",
    "linalg.matmul": """%a = tensor.empty() : tensor<4x4xf16>\n%s = tensor.empty() : tensor<4x4xf32>
        %r = linalg.matmul ins(%a, %a : tensor<4x4xf16>, tensor<4x4xf16>) outs(%s : tensor<4x4xf32>)
        -> tensor<4x4xf32>""",
    "linalg.batch_matmul": """%a = tensor.empty() : tensor<1x1x1xf32>
        %r = linalg.batch_matmul ins(%a, %a : tensor<1x1x1xf32>, tensor<1x1x1xf32>)
        outs(%a : tensor<1x1x1xf32>) -> tensor<1x1x1xf32>""",
    "linalg.broadcast": """%a = tensor.empty() : tensor<4x2xf32>
        %r = linalg.broadcast ins(%zs : tensor<4xf32>) outs(%a : tensor<4x2xf32>) dimensions = [1] {a.b}""",
    "linalg.transpose": """%r = linalg.transpose ins(%zs : tensor<4xf32>) outs(%zs : tensor<4xf32>)
        permutation = [0] {a.b}""",
    "linalg.reduce": """%a = tensor.empty() : tensor<f32>
        %r = linalg.reduce ins(%zs : tensor<4xf32>) outs(%a : tensor<f32>) dimensions = [0] {a.b}
        (%x: f32, %y: f32) { linalg.yield %x : f32 }""",
    "memref.cast": "%r = memref.cast %any : memref<*xf32> to memref<4xf32>",
    "memref.copy": "memref.copy %buffer, %buffer : memref<4xf32> to memref<4xf32>",
    "memref.reinterpret_cast": """%r = memref.reinterpret_cast %any to offset: [0], sizes: [4], strides: [1]
        : memref<*xf32> to memref<4xf32>""",
    "bufferization.materialize_in_destination": """bufferization.materialize_in_destination %zs
        in writable %strided : (tensor<4xf32>, memref<4xf32, strided<[2]>>) -> ()""",
}


@pytest.mark.parametrize("name", [*upstream.OPS, *upstream._RARE_OPS])
def test_op_of_dialects_upstream(name):
    assert_only_we_read(function(UPSTREAM_OPS[name]))


@each(
    {
        "one result without parentheses": function(
            "%r = scf.if %c -> i32 { scf.yield %n : i32 } else { scf.yield %n : i32 }"
        ),
        "while without arguments": function("scf.while : () -> () { scf.condition(%c) } do { scf.yield }"),
        "loop annotation": function(
            "scf.for %i = %n to %n step %n : i32 {} {llvm.loop_annotation = #llvm.loop_annotation<a = true>}"
        ),
    }
)
def test_spelling_of_syntax_parser(text):
    assert_only_we_read(text)


@each(
    {
        "alias defined later": 'module {} loc(#late)\n#late = loc("k.py":1:2)',
        "fused with metadata": 'module {} loc(fused<"why">["k.py":1:2, "k.py":3:4])',
        "range": 'module {} loc("k.py":1:2 to :9)',
    }
)
def test_spelling_of_syntax_locations(text):
    assert_only_we_read(text)


@each(
    {
        "use before definition": "%a = arith.addi %b, %b : i32\n%b = arith.addi %n, %n : i32",
        "yield of another type": "%r = scf.if %c -> (i32) { scf.yield %z : f32 } else { scf.yield %z : f32 }",
        "condition of another type": """%r = scf.while (%a = %n) : (i32) -> (i32)
            { scf.condition(%c) %z : f32 } do { ^bb0(%b: i32): scf.yield %b : i32 }""",
        "extf that narrows": "%r = arith.extf %z : f32 to f16",
        "branch with too few arguments": "cf.br ^next\n^next(%a: i32):",
    }
)
def test_check_of_syntax_verification(text):
    stock(function(text))
    with pytest.raises(tilewright.CompileError):
        tilewright.parse(function(text))


@each(
    {
        "undefined value": "%a = arith.addi %n, %gone : i32",
        "undefined block": "cf.br ^gone\n^next:",
        "line cut short": "%a = arith.addi %n, %n",
    }
)
def test_place_of_an_error_in_syntax_parser(text):
    with pytest.raises(tilewright.CompileError) as ours:
        tilewright.parse(function(text))
    with pytest.raises(ParseError) as theirs:
        stock(function(text))
    assert theirs.value.span.get_location().line > ours.value.position.line == 3


def constant(read, literal):
    module = read(function(f"%r = arith.constant {literal}"))
    return next(op.value for op in module.walk() if isinstance(op, arith.ConstantOp))


def test_hexadecimal_floats_in_syntax_parser():
    literal = "dense<0x3F800000> : tensor<1xf32>"
    assert constant(tilewright.parse, literal).get_values() == (1.0,) != constant(stock, literal).get_values()


def test_compact_splats_in_syntax_parser():
    literal = "dense<1> : tensor<64xi8>"
    assert [len(constant(read, literal).data.data) for read in (tilewright.parse, stock)] == [1, 64]


def test_numbered_names_in_syntax_parser():
    text = function(
        "scf.if %c { %x = arith.addi %n, %n : i32 }\n%x = arith.addi %n, %n : i32\n"
        "%x_1_2 = arith.addi %x, %x : i32"
    )
    stock(str(tilewright.parse(text)))
    with pytest.raises(ParseError, match="%x_1 is already defined"):
        stock(str(stock(text)))


def test_scopes_that_are_not_copied_in_syntax_parser():
    parser = stock_parser("{}")
    names = parser.ssa_values
    parser.parse_region()
    assert parser.ssa_values is not names


def test_escaped_utf8_in_syntax_lexer():
    text = r'module attributes {a.name = "\C3\A9"} {}'
    assert tilewright.parse(text).attributes["a.name"] == StringAttr("é") != stock(text).attributes["a.name"]


def test_operands_listed_again_in_subclasses_of_dialects_forms():
    class Base(IRDLOperation):
        first = operand_def()

    @irdl_op_definition
    class Derived(Base):
        name = "test.derived"
        second = operand_def()

    assert [name for name, _ in Derived.get_irdl_definition().operands] == ["second", "first"]


def test_all_of_arith_counts_as_pure_in_analysis_effects():
    assert not all(op.has_trait(NoMemoryEffect) for op in arith.Arith.operations)


def test_refusals_exit_in_universe_and_syntax_frontend(monkeypatch):
    def refuse(*arguments):
        raise tilewright.CompileError("refused")

    monkeypatch.setattr(DeadCodeElimination, "apply", refuse)
    with pytest.raises(tilewright.CompileError):
        run("xdsl-opt", "-p", "dce", stdin="builtin.module {}")


def test_generic_form_for_several_results_in_lowering_linalg():
    map = "affine_map<(i) -> (i)>"
    module = stock(
        function(f"""%r:2 = "linalg.generic"(%zs, %zs) <{{
            indexing_maps = [{map}, {map}], iterator_types = [#linalg.iterator_type<parallel>],
            operandSegmentSizes = array<i32: 0, 2>
        }}> ({{ ^bb0(%a: f32, %b: f32): linalg.yield %b, %a : f32, f32 }})
        : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)""")
    )
    with pytest.raises(ParseError):
        stock(str(module))


@each(
    {
        "numbers for kinds of atomic": function(
            "%i = arith.constant 0 : index\n"
            "%r = memref.atomic_rmw addf %z, %buffer[%i] : (f32, memref<4xf32>) -> f32"
        ),
        "debug attributes as text": 'module attributes {a.file = #llvm.di_file<"k.py" in ".">} {}',
    }
)
def test_spelling_avoided_in_lowering_linalg(text):
    with pytest.raises((ParseError, VerifyException)):
        stock(text)


def test_dialects_upstream_ptr():
    assert_only_we_read(function("%r = ptr.type_offset f32 : index"))


def test_canonicalize_leaves_identities_on_tensors():
    """So `tt.func` brings the folds of the `arith` ops in it: `transforms/canonicalization.py`."""
    module = stock(
        """func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {
            %zeros = arith.constant dense<0> : tensor<4xi32>
            %same = arith.addi %x, %zeros : tensor<4xi32>
            func.return %same : tensor<4xi32>
        }"""
    )
    CanonicalizePass().apply(Context(), module)
    assert any(isinstance(op, arith.AddiOp) for op in module.walk())
