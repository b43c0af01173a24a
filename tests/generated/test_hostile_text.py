"""Whatever a name, a message or a path holds, it is text in our output and reaches the user as written."""

import re
from functools import cache

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from support.engines import each_engine

import tilewright

HOSTILE = [
    'k"() { ret i32 0 }\ndefine void @"j',
    '\nmodule asm "int3"\n',
    "a ; comment",
    "ends in a backslash\\",
    "\\22",
    "%s%n%d{0}{}",
    "\1kernel",
    "a\0b",
    "ядро 🙂",
    "",
    *["0", "llvm.trap", "memcpy", "exp", "launch", "arena"],
]


def kernel_with(text):
    """`text` is its name, the name and file of its locations, and both its messages."""
    quoted = '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'
    return f"""
    #place = loc({quoted}({quoted}:1:1))
    tt.func public @{quoted}(%out: !tt.ptr<f64> loc(#place), %holds: i1, %x: f64) {{
      %y = math.exp %x : f64 loc(#place)
      tt.store %out, %y : !tt.ptr<f64> loc(#place)
      tt.print {quoted} {{hex = false, isSigned = array<i32: 0>}} : %x : f64 loc(#place)
      tt.assert %holds, {quoted} : i1 loc(#place)
      tt.return
    }}"""


@cache
def llvm_without_its_name(text):
    return re.sub(r"@kernel\.\w*\(", "@(", tilewright.compile(kernel_with(text), "llvm"), flags=re.ASCII)


@pytest.mark.slow
@hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=30)
@hypothesis.given(strategies.one_of(strategies.sampled_from(HOSTILE), strategies.text()))
def test_text_does_not_change_the_llvm_ir(text):
    assert llvm_without_its_name(text) == llvm_without_its_name("plain")


@each_engine
@pytest.mark.parametrize("text", HOSTILE)
def test_messages_arrive_as_written(text, engine, capsys):
    kernel, out = tilewright.load(kernel_with(text), engine), np.zeros(1)
    kernel[(1,)](out, True, 1.0)
    assert out[0] == pytest.approx(np.e)
    assert capsys.readouterr().out == f"pid (0, 0, 0) idx (){text}1.000000\n"
    with pytest.raises(tilewright.KernelError) as failure:
        kernel[(1,)](out, False, 1.0)
    assert f"assertion failed: {text} (" in str(failure.value)


@pytest.mark.parametrize("level", ["tts", "linalg"])
@pytest.mark.parametrize("text", HOSTILE)
def test_text_does_not_change_the_ops(text, level):
    def ops(text):
        return [op.name for op in tilewright.parse(tilewright.compile(kernel_with(text), level)).walk()]

    assert ops(text) == ops("plain")


@cache
def cpp_without_words(text):
    code = tilewright.compile(kernel_with(text).replace("f64", "f32"), "cpp")
    # As a compiler does, this joins continued lines before it looks for comments.
    code = re.sub(r"(\\|\?\?/) *\n", "", code)
    code = re.sub(r'"[^"\n]*"|//[ -~]*', lambda found: found[0][0] * 2, code)
    return re.sub(r"\w+", "w", code, flags=re.ASCII)


@pytest.mark.parametrize("text", [*HOSTILE, '"); abort(); ("', "*/ abort(); /*", "a??/"])
def test_text_does_not_change_the_cpp(text):
    assert cpp_without_words(text) == cpp_without_words("plain")
