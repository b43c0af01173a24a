"""One step of each micro-kernel that NEON has an instruction for. `total` has four lanes."""

from tilewright.lowering.llvm.builder import Builder
from tilewright.lowering.llvm.values import Value


def sdot(code: Builder, a: Value, b: Value, total: Value) -> Value:
    groups = (code.reinterpret(each, "i8", 16) for each in (b, a))
    return code.pure_call("llvm.aarch64.neon.sdot.v4i32.v16i8", [total, *groups], "i32", 4)


def bfdot(code: Builder, a: Value, b: Value, total: Value) -> Value:
    pairs = (code.reinterpret(each, "bfloat", 8) for each in (b, a))
    return code.pure_call("llvm.aarch64.neon.bfdot.v4f32.v8bf16", [total, *pairs], "float", 4)


def fmlal(code: Builder, a: Value, b: Value, total: Value) -> Value:
    """It reads the lower half of each register. LLVM takes `a` from its lane only if that fills both."""
    halves = code.shuffle(b, Value("poison", "half", 4), range(8)), code.pick(a, [0, 1, 2, 3] * 2)
    return code.pure_call("llvm.aarch64.neon.fmlal.v4f32.v8f16", [total, *halves], "float", 4)


def smlal(code: Builder, a: Value, b: Value, total: Value) -> Value:
    return code.binary("add", total, code.pure_call("llvm.aarch64.neon.smull.v4i32", [b, a], "i32", 4))
