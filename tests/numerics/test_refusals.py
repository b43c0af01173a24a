"""Calls that cannot be expanded are refused at their line."""

import pytest
from support.elementwise import kernel_text

import tilewright
from tilewright.passes.runner import run_passes
from tilewright.transforms.numerics import ExpandLibdevicePass


def call_of(symbol, operands, result):
    properties = f'libname = "", libpath = "", pure = true, symbol = "{symbol}"'
    return kernel_text("tt.extern_elementwise", operands, result, 8, properties)


ASSEMBLY = 'asm_string = "activemask.b32 $0;", constraints = "=r,r", packed_element = 1 : i32, pure = true'


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (call_of("__nv_nothing", ["f32"], "f32"), "'__nv_nothing', which is not a libdevice function"),
        (call_of("__nv_expf", ["f64"], "f64"), r"as \(f64\) -> f64, but it is \(f32\) -> f32"),
        (call_of("__nv_powf", ["f32"], "f32"), r"but it is \(f32, f32\) -> f32"),
        (
            kernel_text("tt.elementwise_inline_asm", ["i32"], "i32", 8, ASSEMBLY),
            "instruction 'activemask.b32'",
        ),
    ],
    ids=["unknown", "type", "arity", "assembly"],
)
def test_refusal(text, reason):
    with pytest.raises(tilewright.CompileError, match=reason) as refusal:
        run_passes(tilewright.parse(text), [ExpandLibdevicePass()])
    assert text.splitlines()[refusal.value.position.line - 1].startswith("%y =")
