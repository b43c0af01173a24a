"""Building IR with the typed constructors of `tt` and `tts`, as a user's pass does."""

import numpy as np
import pytest
from support.engines import each_engine
from xdsl.builder import ImplicitBuilder
from xdsl.dialects.builtin import ModuleOp, TensorType, f16, f32, i8, i32, i64
from xdsl.ir import Block, Region

import tilewright
from tilewright.dialects import tt, tts
from tilewright.dialects.upstream import arith

POINTER = tt.PointerType(f32)
PARAMETERS = {
    "p": POINTER,
    "q": tt.PointerType(i32),
    "n": i32,
    "long": i64,
    "z": f32,
    "ns": TensorType(i32, [8]),
    "zs": TensorType(f32, [8]),
    "one": TensorType(f32, [1]),
    "ps": TensorType(POINTER, [8]),
    "m": TensorType(f32, [8, 32]),
    "square": TensorType(f32, [32, 32]),
    "bytes": TensorType(i8, [32, 32]),
}


def first_of(count, end):
    """A body that returns the first of its `count` arguments."""
    block = Block(arg_types=[f32] * count)
    with ImplicitBuilder(block):
        end([block.args[0]])
    return Region(block)


def result(op):
    return op.results[0]


def build_every_op(p, q, n, long, z, ns, zs, one, ps, m, square, bytes):
    """Gives the ops that work out their own result types, with those types."""
    block = result(tt.MakeTensorPtrOp(p, [long], [long], [n], [8]))
    rows = result(tt.MakeTensorDescOp(p, [n, n], [long, long], [1, 32]))
    row = result(tt.DescriptorLoadOp(rows, [n, n]))
    strided = result(tts.MakeTensorPtrOp(p, [8], [1], [0]))
    tt.AssertOp(result(arith.CmpiOp(n, n, "eq")), "never")
    tt.PrintOp("values", [n, zs])
    tt.CallOp("helper", [])
    tt.StoreOp(ps, zs)
    tt.AtomicStoreOp(q, n)
    tt.DescriptorStoreOp(rows, row, [n, n])
    tt.DescriptorReduceOp("add", rows, row, [n, n])
    tt.DescriptorScatterOp(rows, ns, n, m)
    tt.BitcastOp(z, i32)
    tt.FpToFpOp(z, f16, "rtz")
    tt.IntToPtrOp(result(tt.PtrToIntOp(p, i64)), POINTER)
    tt.ExternElementwiseOp("__nv_expf", [z], f32)
    tt.MapElementwiseOp([zs], [zs.type], first_of(1, tt.MapElementwiseReturnOp))
    tts.StoreOp(strided, zs, [4])
    tts.ScatterOp(p, ns, zs)
    return [
        (tt.AddPtrOp(ps, ns), "tensor<8x!tt.ptr<f32>>"),
        (tt.AdvanceOp(block, [n]), "!tt.ptr<tensor<8xf32>>"),
        (tt.ApproxDivFOp(z, z), "f32"),
        (tt.AtomicCASOp(q, n, n), "i32"),
        (tt.AtomicLoadOp(q), "i32"),
        (tt.AtomicPollOp(q, n), "i1"),
        (tt.AtomicRMWOp("fadd", ps, zs), "tensor<8xf32>"),
        (tt.BroadcastOp(one, [8]), "tensor<8xf32>"),
        (tt.CatOp(zs, zs), "tensor<16xf32>"),
        (tt.ClampFOp(z, z, z), "f32"),
        (tt.DescriptorGatherOp(rows, ns, n), "tensor<8x32xf32>"),
        (tt.DotOp(m, square, m), "tensor<8x32xf32>"),
        (tt.DotScaledOp(bytes, bytes, square, ("e4m3", "e5m2")), "tensor<32x32xf32>"),
        (tt.ExpandDimsOp(zs, 1), "tensor<8x1xf32>"),
        (tt.GatherOp(one, ns, 0), "tensor<8xf32>"),
        (tt.GetNumProgramsOp(2), "i32"),
        (tt.GetProgramIdOp(1), "i32"),
        (tt.HistogramOp(ns, 4), "tensor<4xi32>"),
        (pairs := tt.JoinOp(zs, zs), "tensor<8x2xf32>"),
        (tt.LoadOp(block), "tensor<8xf32>"),
        (tt.MakeRangeOp(4, 8), "tensor<4xi32>"),
        (tt.MulhiUIOp(n, n), "i32"),
        (tt.PreciseDivFOp(z, z), "f32"),
        (tt.PreciseSqrtOp(zs), "tensor<8xf32>"),
        (tt.ReduceOp([m], 0, first_of(2, tt.ReduceReturnOp)), "tensor<32xf32>"),
        (tt.ReshapeOp(zs, [2, 4]), "tensor<2x4xf32>"),
        (tt.ScanOp([zs], 0, first_of(2, tt.ScanReturnOp), reverse=True), "tensor<8xf32>"),
        (tt.SplatOp(n, [2, 2]), "tensor<2x2xi32>"),
        (tt.SplitOp(result(pairs)), "tensor<8xf32>"),
        (tt.TransOp(m, [1, 0]), "tensor<32x8xf32>"),
        (tt.UnsplatOp(one), "f32"),
        (tts.GatherOp(p, ns), "tensor<8xf32>"),
        (tts.GetStructuredStateOp(ps), "tensor<8x!tt.ptr<f32>>"),
        (tts.LoadOp(strided, [4], z), "tensor<8xf32>"),
        (tts.MakeGatherScatterTensorPtrOp(p, [8, 4], 0, ns, [1, 1], [0, 0]), "!tt.ptr<tensor<8x4xf32>>"),
    ]


def test_constructors_give_valid_ops_that_print_and_parse():
    kernel, helper = tt.FuncOp("kernel", list(PARAMETERS.values())), tt.FuncOp("helper", [])
    with ImplicitBuilder(kernel.body) as arguments:
        typed = build_every_op(**dict(zip(PARAMETERS, arguments)))
        tt.ReturnOp()
    helper.body.block.add_op(tt.ReturnOp())
    assert [(op.name, str(result(op).type)) for op, _ in typed] == [(op.name, type) for op, type in typed]
    text = str(tilewright.parse(ModuleOp([kernel, helper])))
    assert str(tilewright.parse(text)) == text


@each_engine
def test_a_built_module_runs(engine):
    kernel = tt.FuncOp("squares", [tt.PointerType(i32)])
    with ImplicitBuilder(kernel.body) as (out,):
        lanes = tt.MakeRangeOp(0, 4).result
        pointers = tt.AddPtrOp(tt.SplatOp(out, [4]).result, lanes).result
        tt.StoreOp(pointers, arith.MuliOp(lanes, lanes).result)
        tt.ReturnOp()
    tilewright.load(ModuleOp([kernel]), engine)[1](squares := np.zeros(4, np.int32))
    assert squares.tolist() == [0, 1, 4, 9]


def test_an_ill_typed_module_is_refused():
    kernel = tt.FuncOp("kernel", [POINTER, i32])
    with ImplicitBuilder(kernel.body) as arguments:
        tt.StoreOp(*arguments)
        tt.ReturnOp()
    with pytest.raises(tilewright.CompileError, match=r"'tt\.store' .* must be f32, not i32"):
        tilewright.compile(ModuleOp([kernel]))
