"""The files of `--host`, built and run with stand-ins for the device compiler, the runtime and torch_npu.

The stand-in device hands the arguments that it is launched with to the `ascend` engine.
"""

import ctypes
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.commands import refusal, run
from support.sketch import Sketch

import tilewright

EXAMPLES = Path(__file__).parents[2] / "examples"
STREAM = 0x5712EA
SIGNALS = 0xFF75

COMPILER = f"""#!{sys.executable}
import re, subprocess, sys
words = sys.argv[1:]
assert "-xcce" in words and "--cce-aicore-arch=dav-c220" in words
(source,) = (word for word in words if word.endswith(".cpp"))
text = re.sub(r"<<<(.*), nullptr, (.*)>>>[(]", r"(\\1, \\2, ", open(source).read())
kept = [word for word in words if re.match("-(I|std|fPIC|shared)", word)]
command = ["g++", "-Wall", "-Werror", *kept, "-I.", "-xc++", "-", "-o", words[-1]]
sys.exit(subprocess.run(command, input=text, text=True, cwd=source.rpartition("/")[0]).returncode)
"""
RUNTIME = f"""
#include <cstdint>
inline int rtGetC2cCtrlAddr(uint64_t* address, uint32_t* length) {{ *address = {SIGNALS}; return 0; }}
"""
DEVICE = """
#define __gm__
struct half {{ uint16_t bits; operator uint64_t() const {{ return bits; }} }};
extern "C" {{ uint64_t launched[32]; }}
template <typename... Words>
void note(Words... words) {{ int at = 0; ((launched[at++] = (uint64_t)words), ...); }}
void {name}(uint32_t count, void* queue, {parameters}) {{ note(count, queue, {names}); }}
"""


class Tensor:
    def __init__(self, array, device="npu:0"):
        self.array = array
        self.device = device
        self.dtype = DTYPES[array.dtype.name]

    def data_ptr(self):
        return self.array.ctypes.data

    def view(self, dtype):
        return self.array.view(dtype.name)


DTYPES = {
    name: SimpleNamespace(name=name, is_floating_point="float" in name)
    for name in ("float16", "bfloat16", "float32", "int16", "uint8")
}


@pytest.fixture
def workspaces(monkeypatch):
    made = []

    def empty(size, dtype, device):
        made.append(np.full(size, 0xFF, dtype.name))
        return Tensor(made[-1], device)

    torch = SimpleNamespace(
        **DTYPES,
        Tensor=Tensor,
        empty=empty,
        tensor=lambda value, dtype, device: Tensor(np.array(value, dtype.name), device),
        device=lambda kind, index: f"{kind}:{index}",
        npu=SimpleNamespace(
            current_device=lambda: 0,
            current_stream=lambda: SimpleNamespace(_as_parameter_=ctypes.c_void_p(STREAM)),
        ),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "torch_npu", SimpleNamespace())
    return made


def scaled_squares():
    """It needs both kinds of core, and its names are those that the launcher has a use for."""
    k = Sketch(stream="*f32", blocks="*f32", scale="f16", workspace="i32")
    offsets = k.pid() * 256 + k.arange(16)[:, None] * 16 + k.arange(16)[None, :]
    x = k.load(k.stream + offsets)
    zeros = k.constant(0, "f32").broadcast((16, 16))
    square = k.op(f"tt.dot {x}, {x}, {zeros} : {x.type} * {x.type} -> {x.type}", x.shape, "f32")
    k.store(k.blocks + offsets + k.workspace, k.binary("mulf", square, k.scale.cast("arith.extf", "f32")))
    return k.text()


def built(folder, source):
    """Gives the kernel's name."""
    assert (
        run("tilewright", "compile", "-", "--to", "cpp", "--host", folder / "host", stdin=source).status == 0
    )
    (kernel,) = (path for path in folder.glob("host/*.cpp") if not path.stem.endswith("_launch"))
    parameters = re.search(r"__global__ AICORE void \w+\((.*)\) \{", kernel.read_text())[1]
    names = ", ".join(each.split()[-1] for each in parameters.split(", "))
    stand_ins = {
        kernel: DEVICE.format(name=kernel.stem, parameters=parameters, names=names),
        folder / "cann/bin/bisheng": COMPILER,
        folder / "cann/pkg_inc/runtime/rt.h": RUNTIME,
        folder / "cann/include/pto/pto-inst.hpp": "",
    }
    for path, text in stand_ins.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    for command in (["-B", "build", f"-DASCEND_HOME_PATH={folder / 'cann'}"], ["--build", "build"]):
        subprocess.run(["cmake", *command], cwd=folder / "host", check=True)
    return kernel.stem


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("g++")), reason="needs cmake and g++")
def test_from_torch_to_the_device(tmp_path, workspaces):
    source = scaled_squares()
    name = built(tmp_path, source)
    subprocess.run(["gcc", "-fsyntax-only", "-xc", tmp_path / f"host/{name}_launch.h"], check=True)
    kernel = runpy.run_path(str(tmp_path / f"host/{name}_npu.py"))["Kernel"]()
    library = ctypes.CDLL(str(tmp_path / f"host/build/lib{name}_launch.so"))
    launched = (ctypes.c_uint64 * 32).in_dll(library, "launched")
    x = np.random.default_rng(0).integers(-3, 4, (30, 16, 16)).astype(np.float32)
    out = np.zeros(x.size + 8, np.float32)

    kernel[0, 5](Tensor(x), Tensor(out), 0.5, 8)
    assert not any(launched)
    kernel[30](Tensor(x), Tensor(out), 0.5, 8)
    blocks, stream, *words = launched[:11]
    assert (blocks, stream) == (24, STREAM)
    arrays = {array.ctypes.data: array for array in (x, out, workspaces[-1].view(np.float32))}
    arrays[SIGNALS] = np.zeros(256, np.int64)
    words[2] = np.uint16(words[2]).view(np.float16)
    tilewright.load(tilewright.compile(source, "pto"))[blocks](*(arrays.get(word, word) for word in words))
    assert np.array_equal(out[8:], (x @ x).ravel() / 2)

    largest = (1 << 31) - 1
    kernel[largest, largest, largest](Tensor(x), Tensor(out), 0.5, 8)
    assert launched[0] == 24
    assert (
        library[f"{name}_launch"](None, 1, 1, 1, None)
        == library[f"{name}_launch"](None, -1, 1, 1, None)
        == -1
    )
    for arguments, reason in [
        ([Tensor(x, "cpu"), Tensor(out), 0.5, 8], "must be a tensor on npu:0"),
        ([Tensor(x), Tensor(out.view(np.float16)), 0.5, 8], "must hold f32"),
        ([Tensor(x), Tensor(out), 0.5, 1 << 40], "must fit i32"),
        ([Tensor(x)], "takes 4 arguments"),
    ]:
        with pytest.raises((TypeError, OverflowError), match=reason):
            kernel[1](*arguments)


def test_pto_has_no_launcher(tmp_path):
    words = "tilewright", "compile", EXAMPLES / "add.pto", "--to", "cpp", "--host", tmp_path / "host"
    assert "--host needs Triton IR" in refusal(*words)
    assert not (tmp_path / "host").exists()


def test_the_cpp_quotes_its_source_and_keeps_its_names(tmp_path):
    script = tmp_path / "kernel.py"
    script.write_text("doubled = values + values  # é \\\n", encoding="utf-8")
    text = tilewright.compile(
        f"""tt.func public @k(%at: !tt.ptr<f32>) {{
          %view = tts.view %at[0] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<8xf32>>
          %values = tts.read %view : !tts.view<tensor<8xf32>>
          %doubled = arith.addf %values, %values : tensor<8xf32> loc("{script}":1:1)
          tts.write %view, %doubled : !tts.view<tensor<8xf32>>
          tt.return
        }}""",
        "cpp",
    )
    declaration = "Tile<TileType::Vec, float, 1, 8> doubled;"
    assert re.search(rf"// kernel.py:1: doubled = values \+ values  # \?\n *{declaration}", text)
    assert "TADD(doubled, values, values);" in text


def test_a_long_tile_type_has_an_alias():
    text = tilewright.compile(EXAMPLES / "add" / "kernel.ttir", "cpp")
    alias = re.search(r"using (\w+) = Tile<TileType::Vec, float, 1, \d+, BLayout::RowMajor, -1, -1>;", text)
    assert re.search(rf"^ *{alias[1]} \w+\(", text, re.MULTILINE)
