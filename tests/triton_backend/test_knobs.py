"""Triton's own settings for its cache and its compiler."""

import shutil

import numpy as np
import pytest

import tilewright
from tilewright import pointer

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


def store_number(out):
    tl.store(out, 41)


def stored(**options):
    """As a new process would: Triton has nothing of the kernel in memory."""
    out = np.zeros(1, np.int32)
    triton.jit(store_number)[(1,)](pointer(out), **options)
    return out.item()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for kind in ("cache", "dump", "override"):
        monkeypatch.setenv(f"TRITON_{kind.upper()}_DIR", str(tmp_path / kind))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TRITON_STORE_BINARY_ONLY", "1"),
        ("TRITON_ALWAYS_COMPILE", "1"),
        ("TRITON_KERNEL_DUMP", "1"),
        ("TRITON_KERNEL_OVERRIDE", "1"),
        ("TRITON_DISABLE_LINE_INFO", "1"),
        ("TRITON_OVERRIDE_ARCH", "sm90"),
        ("USE_IR_LOC", "ttir"),
    ],
)
def test_one_cache_serves_launches_with_and_without_a_knob(monkeypatch, name, value):
    for _ in range(2):
        monkeypatch.setenv(name, value)
        assert stored() == 41
        monkeypatch.delenv(name)
        assert stored() == 41


def test_a_binary_only_entry_holds_no_other_stage_and_is_checked(home, monkeypatch):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    stored()
    assert not list(home.rglob("*.ttir"))
    (binary,) = home.rglob("*.hsaco")
    binary.write_text(binary.read_text().replace("constant 41", "constant 42"))
    assert stored() == 41


def test_a_copy_of_the_dump_overrides_the_kernel(home, monkeypatch):
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    monkeypatch.setenv("TRITON_KERNEL_DUMP", "1")
    stored()
    shutil.copytree(home / "dump", home / "override")
    (ttir,) = (home / "override").rglob("*.ttir")
    ttir.write_text(ttir.read_text().replace("constant 41", "constant 42"))
    assert stored(ir_override=str(ttir)) == 42
    with pytest.raises(tilewright.CompileError, match=r"ir_override must name a \.ttir file"):
        stored(ir_override=str(ttir.with_suffix(".tilewright")))
    assert stored() == 41
    monkeypatch.setenv("TRITON_KERNEL_OVERRIDE", "1")
    assert stored() == 42


def test_always_compile_compiles_once(monkeypatch):
    from tilewright.runtime.native import build

    compile_object = build.compile_object
    calls = []
    monkeypatch.setattr(build, "compile_object", lambda *given: calls.append(1) or compile_object(*given))
    stored()
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    stored()
    assert len(calls) == 2


def test_machine_code_that_cannot_be_stored_still_runs(home):
    stored()
    (machine_code,) = home.rglob("*.native")
    machine_code.unlink()
    machine_code.mkdir()
    assert stored() == 41


def test_a_remote_cache_serves_an_empty_local_one(home, monkeypatch):
    from triton.runtime.cache import RemoteCacheBackend, RemoteCacheManager

    remote = {}

    class InMemory(RemoteCacheBackend):
        def __init__(self, key):
            self.files = remote.setdefault(key, {})

        def get(self, names):
            return {name: self.files[name] for name in names if name in self.files}

        def put(self, name, data):
            self.files[name] = data

    with triton.knobs.cache.scope():
        triton.knobs.cache.manager_class = RemoteCacheManager
        triton.knobs.cache.remote_manager_class = InMemory
        stored()
        shutil.rmtree(home / "cache")
        monkeypatch.delattr("tilewright.runtime.native.build.compile_object")
        assert stored() == 41


def test_the_hook_for_stages_is_called(monkeypatch):
    seen = []

    def hook(backend=None, stages=None, *others):
        if stages is None:
            return "key", "hash"
        seen.extend(stages)

    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", hook)
    assert stored() == 41
    assert seen == ["ttir", "tilewright"]


def test_damaged_timings_of_the_autotuner_are_a_miss(home):
    def tune():
        configs = [triton.Config({}, num_warps=warps) for warps in (1, 2)]
        tuner = triton.autotune(configs, [], cache_results=True, do_bench=lambda *_, **__: [1.0] * 3)
        out = np.zeros(1, np.int32)
        tuner(triton.jit(store_number))[(1,)](pointer(out))
        return out.item()

    tune()
    (timings,) = home.rglob("*.autotune.json")
    intact = timings.read_text()
    timings.write_text(intact[:20])
    assert tune() == 41
    assert timings.read_text() == intact
