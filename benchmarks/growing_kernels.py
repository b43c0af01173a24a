"""Kernels of any length, each of which repeats one kind of step."""

from string import Template

# Step `$i` makes the floats `%v$j` from `%v$i`, where `$j` is `$i + 1`. So it may with the pointers `%p`, the
# offsets `%o`, the masks `%m` and the scalars `%s`. `$F`, `$I`, `$B` and `$P` are tensors of each.
STEPS = {
    "arithmetic": """
        %e$i = arith.mulf %v$i, %v0 : $F
        %f$i = arith.addf %e$i, %v$i : $F
        %v$j = math.absf %f$i : $F""",
    "functions": """
        %e$i = math.exp %v$i : $F
        %v$j = arith.subf %v0, %e$i : $F""",
    "loads": """
        %p$j = tt.addptr %p$i, %ns : $P, $I
        %l$i = tt.load %p$j, %m0 : $P
        %v$j = arith.addf %v$i, %l$i : $F""",
    "stores": """
        %p$j = tt.addptr %p$i, %ns : $P, $I
        %l$i = tt.load %p$j, %m0 : $P
        %v$j = arith.addf %v$i, %l$i : $F
        tt.store %p$i, %v$j, %m0 : $P""",
    "offsets": """
        %s$j = arith.xori %s$i, %n : i32
        %t$i = tt.splat %s$j : i32 -> $I
        %o$j = arith.addi %o$i, %t$i : $I
        %q$i = tt.addptr %xs, %o$j : $P, $I
        %l$i = tt.load %q$i : $P
        %v$j = arith.addf %v$i, %l$i : $F""",
    "masks": """
        %s$j = arith.xori %s$i, %n : i32
        %t$i = tt.splat %s$j : i32 -> $I
        %c$i = arith.cmpi slt, %o0, %t$i : $I
        %m$j = arith.andi %m$i, %c$i : $B
        %l$i = tt.load %p0, %m$j : $P
        %v$j = arith.addf %v$i, %l$i : $F""",
    "reductions": """
        %r$i = "tt.reduce"(%v$i) <{axis = 0 : i32}> ({
        ^bb0(%a: f32, %b: f32):
          %sum = arith.addf %a, %b : f32
          tt.reduce.return %sum : f32
        }) : ($F) -> f32
        %t$i = tt.splat %r$i : f32 -> $F
        %v$j = arith.subf %v$i, %t$i : $F""",
    "branches": """
        %s$j = arith.xori %s$i, %n : i32
        %c$i = arith.cmpi slt, %s$j, %one : i32
        %v$j, %p$j = scf.if %c$i -> ($F, $P) {
          %q = tt.addptr %p$i, %ns : $P, $I
          %l = tt.load %q, %m0 : $P
          %sum = arith.addf %v$i, %l : $F
          scf.yield %sum, %q : $F, $P
        } else {
          scf.yield %v$i, %p$i : $F, $P
        }""",
    "loops": """
        %v$j, %p$j = scf.for %k = %zero to %n step %one iter_args(%a = %v$i, %q = %p$i) -> ($F, $P) : i32 {
          %l = tt.load %q, %m0 : $P
          %sum = arith.addf %a, %l : $F
          %next = tt.addptr %q, %ns : $P, $I
          scf.yield %sum, %next : $F, $P
        }""",
}

_KERNEL = """tt.func public @kernel(%x: !tt.ptr<f32>, %n: i32, %s0: i32) {
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %o0 = tt.make_range {end = $block : i32, start = 0 : i32} : $I
        %ns = tt.splat %n : i32 -> $I
        %m0 = arith.cmpi slt, %o0, %ns : $I
        %xs = tt.splat %x : !tt.ptr<f32> -> $P
        %p0 = tt.addptr %xs, %o0 : $P, $I
        %v0 = tt.load %p0, %m0 : $P
        $steps
        tt.store %p0, %v$count, %m0 : $P
        tt.return
}"""


def kernel(kind: str, count: int, block: int = 256) -> str:
    """Triton IR with `count` steps of one kind."""
    elements = {"F": "f32", "I": "i32", "B": "i1", "P": "!tt.ptr<f32>"}
    types = {name: f"tensor<{block}x{element}>" for name, element in elements.items()}
    steps = "".join(Template(STEPS[kind]).substitute(types, i=i, j=i + 1) for i in range(count))
    return Template(_KERNEL).substitute(types, block=block, steps=steps, count=count)
