"""Whatever a name or a message holds, it stays a name or a message in the C++."""

import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright

HOSTILE = [
    'k() {} #include "/etc/passwd" void j',
    "*/ abort(); /*",
    "a\nint b = 1;",
    "ends in a backslash\\",
    '"); abort(); ("',
    "??/",
    "ядро",
    "",
    *["0day", "__global__", "_Static_assert", "main", "int", "TADD", "PIPE_V"],
    *["EVENT_ID0", "half", "int64_t", "pto", "exit", "printf", "abort"],
]
# Just enough to build scalar code, so that a compiler can say what the text means.
HEADER = """
#include <cstdio>
#include <cstdlib>
#define AICORE
#define __global__
namespace pto {}
namespace cce { using std::printf; }
"""


def quoted(text):
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


def compiled(name, message):
    return tilewright.compile(f"""
func.func private @{quoted(name)}(%n: i32) {{
  pto.print ins({quoted(message.replace("%", "%%") + "%d")}, %n : i32)
  return
}}
func.func @the_kernel() attributes {{pto.entry}} {{
  %n = arith.constant 7 : i32
  func.call @{quoted(name)}(%n) : (i32) -> ()
  return
}}""")


def skeleton(code):
    """The code with every word and string blanked out."""
    return re.sub(r"\w+", "w", re.sub(r'"[^"\n]*"', '""', code), flags=re.ASCII)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(*[st.one_of(st.sampled_from(HOSTILE), st.text())] * 2)
def test_names_and_messages_do_not_change_the_code(name, message):
    assert skeleton(compiled(name, message)) == skeleton(compiled("plain", "plain"))


@pytest.mark.slow(keep=5)
@pytest.mark.skipif(
    not (COMPILER := shutil.which("clang++-19") or shutil.which("c++")), reason="no C++ compiler"
)
@pytest.mark.parametrize("text", HOSTILE)
def test_a_compiler_reads_them_as_text(text, tmp_path):
    (tmp_path / "pto").mkdir()
    (tmp_path / "pto" / "pto-inst.hpp").write_text(HEADER)
    (tmp_path / "k.cpp").write_text(compiled(text, text) + "int main() { the_kernel(); }")
    subprocess.run([COMPILER, "-trigraphs", "k.cpp", "-o", "k"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "k"], capture_output=True, check=True).stdout.decode() == text + "7"


@pytest.mark.parametrize("name", ["FLASH_ATTENTION", "TOPK", "ELU", "softmax"])
def test_a_kernel_keeps_the_name_that_the_host_links_to(name):
    assert f"__global__ AICORE void {name}()" in tilewright.compile(f"func.func @{name}() {{ return }}")


@pytest.mark.parametrize("name", ["EINVAL", "M_PI", "M_PIf", "TLOAD", "INT_MAX", "BUFSIZ"])
def test_a_variable_avoids_the_names_of_macros_and_instructions(name):
    assert f"int32_t {name}_)" in tilewright.compile(f"func.func @f(%{name}: i32) {{ return }}")


def test_values_whose_names_collide_in_cpp_stay_apart():
    code = tilewright.compile("""
func.func @f(%a.b: i32, %a-b: i32, %a_b: i32, %int: i32, %f: i32) { return }""")
    names = re.findall(r"int32_t (\w+)", code)
    assert len({*names, "int", "f"}) == 7
