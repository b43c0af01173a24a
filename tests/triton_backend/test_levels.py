"""`kernel.asm`, and watching the passes behind `@triton.jit`."""

import pickle

import numpy as np
import pytest

import tilewright
from tilewright import pointer

triton = pytest.importorskip("triton")


def compiled(dtype=np.float32, **options):
    """As a new process would: Triton has nothing of the kernel in memory."""
    from vector_add import add

    x = pointer(np.ones(8, dtype))
    return triton.jit(add.fn)[(1,)](x, x, x, 8, BLOCK=8, **options)


@pytest.mark.parametrize("level", ["tts", "linalg", "llvm", "pto", "cpp", "native"])
def test_a_level_is_what_compile_gives(level):
    asm = compiled(auto_blockify_size=2).asm
    assert level in list(asm)
    assert asm[level] == tilewright.compile(asm["ttir"], level, blockify=2)


def test_a_level_is_made_once_when_first_read(monkeypatch, capsys):
    compiled()
    asm = compiled().asm
    monkeypatch.setenv("TILEWRIGHT_PASS_FLAGS", "--mlir-timing")
    assert "llvm" in asm and "ptx" not in asm and asm.get("ptx") is None and len(asm.keys()) > 8
    asm = pickle.loads(pickle.dumps(asm))
    assert not capsys.readouterr().err
    assert asm["llir"] is asm["llvm"]
    assert capsys.readouterr().err.count("Execution time report") == 1


def test_a_level_that_refuses_the_kernel_spoils_no_other():
    asm = compiled(np.float64).asm
    with pytest.raises(tilewright.CompileError, match="f64"):
        asm["cpp"]
    assert {"ttir", "linalg", "cpp"} & dict(asm.items()).keys() == {"ttir", "linalg"}


def test_a_kernel_that_is_only_compiled_has_levels_with_no_ttir_file(monkeypatch):
    from vector_add import add

    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    x = pointer(np.ones(8, np.float32))
    asm = triton.jit(add.fn).warmup(x, x, x, 8, BLOCK=8, grid=(1,)).asm
    assert "tt.load" in asm["ttir"] and "tts.read" in asm["tts"]


@pytest.mark.parametrize("name", ["native", "ascend"])
def test_passes_are_shown_once_whether_or_not_the_cache_has_the_kernel(name, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TILEWRIGHT_ENGINE", name)
    monkeypatch.setenv("TILEWRIGHT_PASS_FLAGS", "--mlir-print-ir-after=tts-refine-views --mlir-timing")
    for _ in range(2):
        compiled()
        errors = capsys.readouterr().err
        assert errors.count("IR Dump After") == errors.count("Execution time report") == 1
