"""What a back end can ask to keep: 8-bit floats and math functions as single ops."""

import numpy as np
import pytest
from support.commands import run
from support.corpus import ROOT, case_id, cases
from support.recorded import assert_passes_keep
from support.sketch import Sketch
from support.upstream import needs_upstream, tool

import tilewright
from tilewright.passes.runner import run_passes
from tilewright.runtime.cases import KERNEL_FILE
from tilewright.targets import named_passes

KEEPING = ROOT / "tests/filecheck/lowering/linalg/keeping.ttir"


@pytest.mark.parametrize("folder", [f for f in cases("language") if "fp8" in f.name], ids=case_id)
def test_kept_eight_bit_floats_keep_the_values(folder):
    assert "f8E" in (folder / KERNEL_FILE).read_text()
    assert_passes_keep(folder, named_passes("tt-expand-conversions{keep=f16,bf16,f8E5M2,f8E4M3FN}"))


@pytest.mark.parametrize("symbol", ["erfcf", "cbrtf", "isnanf", "isinff", "finitef", "powf", "powif"])
def test_kept_math_keeps_the_values(symbol):
    result = "i32" if symbol.startswith(("is", "finite")) else "f32"
    k = Sketch(x="*f32", out=f"*{result}")
    i = k.arange(8)
    x = k.load(k.x + i)
    operands = [x, *{"powf": [x], "powif": [i]}.get(symbol, [])]
    attributes = f'{{libname = "", libpath = "", pure = true, symbol = "__nv_{symbol}"}}'
    types = f"({', '.join(each.type for each in operands)}) -> tensor<8x{result}>"
    call = f"tt.extern_elementwise {', '.join(map(str, operands))} {attributes} : {types}"
    k.store(k.out + i, k.op(call, (8,), result))
    kept = run_passes(tilewright.parse(k.text()), named_passes("tt-expand-libdevice{keep-math}"))
    assert str(kept).count("math.") == 1
    values = np.array([0, 0.5, -2, 3, 27, np.inf, -np.inf, np.nan], np.float32)
    outputs = np.zeros((2, 8), np.float32 if result == "f32" else np.int32)
    for source, out in zip((k.text(), kept), outputs):
        tilewright.load(source, "reference")[1](values, out)
    np.testing.assert_allclose(*outputs, rtol=1e-6)


@needs_upstream
@pytest.mark.parametrize("form", [[], ["--mlir-print-op-generic"]], ids=["custom", "generic"])
@pytest.mark.parametrize("name", ["keeping.ttir", "attributes.ttir", "combining.ttir"])
def test_upstream_reads_the_output_with_its_attributes(name, form):
    passes = "--triton-to-linalg-experimental=keep-fp8 keep-math"
    status, text, errors = run("tilewright-opt", KEEPING.with_name(name), passes, *form)
    assert status == 0, errors
    read = tool("mlir-opt-22", text=text)
    for prefix in ("npu.", "triton."):
        assert read.count(prefix) == text.count(prefix)
