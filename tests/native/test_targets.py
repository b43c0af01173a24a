"""Code for other CPUs than this one."""

import re
import shutil
import subprocess

import pytest
from support.corpus import case_id, cases, sample
from support.recorded import assert_engine_replays
from support.sketch import Sketch

import tilewright
from tilewright.runtime.native import scheduler
from tilewright.runtime.native.host import Cpu, compile_object
from tilewright.targets.native import build

ELF_MACHINE = slice(18, 20)
CPUS = {
    183: Cpu("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
    62: Cpu("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx2,+f16c,+avx512f,+avx512bw,+avx512bf16"),
}
MAC = Cpu(
    "arm64-apple-darwin24.0.0", "apple-m2", "+bf16,+dotprod,+fp16fml,+fullfp16,+i8mm,+lse,+neon,-sme,-sve"
)
MACH_O = bytes.fromhex("cffaedfe0c000001")

needs_jitlink = pytest.mark.skipif(
    not shutil.which("llvm-jitlink-22"), reason="llvm-jitlink-22 is not installed"
)


def attention_like(block):
    k = Sketch(x="*f32", out="*f32", n="i32")
    row, column = k.arange(block)[:, None], k.arange(block)[None, :]
    place, inside = (k.pid() * block + row) * k.n + column, column < k.n
    x = k.load(k.x + place, inside, other=0)
    scores = k.op(f"tt.dot {x}, {x.permute(1, 0)}, {x} : {x.type} * {x.type} -> {x.type}", x.shape, "f32")
    shifted = k.binary("subf", scores, scores.fold("maxnumf", 1)[:, None])
    k.store(k.out + place, k.op(f"math.exp {shifted} : {x.type}", x.shape, "f32"), inside)
    return k.text()


@pytest.mark.slow(keep=5)
@pytest.mark.parametrize("folder", sample(cases(), 60), ids=case_id)
def test_corpus_in_avx2_vectors(folder, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "256")
    assert_engine_replays(folder, "native")


@pytest.mark.slow(keep=5)
@pytest.mark.parametrize("folder", sample(cases()[3:], 20), ids=case_id)
def test_corpus_in_128_bit_vectors(folder, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "128")
    assert_engine_replays(folder, "native")


def assert_links_for_macos(objects, entry, folder):
    """By the linker that the engine uses, with made-up addresses for the C library. Nothing runs."""
    paths = [folder / f"{number}.o" for number in range(len(objects))]
    for path, code in zip(paths, objects):
        assert code.startswith(MACH_O)
        path.write_bytes(code)
    subprocess.run(["llvm-jitlink-22", "-noexec", "-phony-externals", f"-entry=_{entry}", *paths], check=True)


@needs_jitlink
@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("folder", sample(cases()[5:], 8), ids=case_id)
def test_corpus_links_for_macos(folder, tmp_path):
    binary = build(tilewright.parse(folder / "kernel.ttir"), cpu=MAC)
    assert_links_for_macos(binary.objects, binary.symbol, tmp_path)


@needs_jitlink
def test_scheduler_links_for_macos(tmp_path):
    assert_links_for_macos([compile_object(scheduler.source(), MAC)], "launch", tmp_path)


@pytest.mark.parametrize("machine", CPUS)
def test_compiles_for_another_cpu(machine):
    code = build(tilewright.parse(attention_like(64)), cpu=CPUS[machine]).objects[0]
    assert int.from_bytes(code[ELF_MACHINE], "little") == machine


def test_forced_width_bounds_the_vectors(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "128")
    assert not re.search(r"[yz]mm\d|\bv\w+ps\b", tilewright.compile(attention_like(64), to="native"))


def test_unknown_width_is_refused(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "avx2")
    with pytest.raises(tilewright.Error, match="must be 128, 256 or 512"):
        tilewright.load(attention_like(16))


def test_code_size_does_not_grow_with_the_block():
    small, large = (len(build(tilewright.parse(attention_like(block))).objects[0]) for block in (256, 1024))
    assert large < 1.1 * small
