"""Built by upstream MLIR, the linalg output gives what a GPU recorded."""

import re
import subprocess

import pytest
from support.commands import run
from support.corpus import ROOT, case_id, cases, sample
from support.recorded import EXAMPLE, assert_replays
from support.upstream import (
    PIPELINE,
    STRICT_PIPELINE,
    VECTOR_PIPELINE,
    load_linalg,
    load_upstream,
    needs_upstream,
)

import tilewright
from tilewright.runtime.cases import KERNEL_FILE
from tilewright.runtime.introspect import signature_of

pytestmark = needs_upstream

STAGES = [
    "--triton-to-structured",
    "--cse",
    "--canonicalize",
    "--triton-to-unstructured=offset-bit-width=64",
    "--triton-arith-to-linalg=tensor-ptr-to-linalg",
    "--structured-to-memref",
    "--unstructured-to-memref",
    "--triton-ptr-to-memref",
    "--triton-to-ptr",
    "--reconcile-unrealized-casts",
    "--reconcile-ptr-casts",
    "--remove-dead-values",
    "--cse",
    "--canonicalize",
    "--collapse-shape",
]


def each_case(folders):
    return pytest.mark.parametrize("folder", folders, ids=case_id)


def assert_output_replays(folder, *options, pipeline=PIPELINE):
    status, text, errors = run("tilewright-opt", folder / KERNEL_FILE, *options)
    assert status == 0, errors
    signature = signature_of(tilewright.parse(folder / KERNEL_FILE))
    assert_replays(folder, load_linalg(text, signature, pipeline))
    return text


@pytest.mark.slow(keep=8)
@each_case(sorted({*cases("reports", "tutorial"), *sample(cases(), 30)}))
def test_corpus(folder):
    assert_replays(folder, load_upstream(folder / KERNEL_FILE))


@pytest.mark.slow(keep=2)
@each_case(sample(cases(), 20))
def test_blockified_corpus(folder):
    assert_replays(folder, load_upstream(folder / KERNEL_FILE, blockify=3))


@pytest.mark.slow(keep=2)
@each_case(sample(cases(), 12))
def test_triton_shareds_stages_one_by_one(folder):
    assert_output_replays(folder, *STAGES)


@pytest.mark.slow(keep=2)
@each_case(sample(cases(), 8))
def test_generic_form_with_debug_scopes(folder):
    passes = "--triton-to-linalg", "--add-llvm-debug-info"
    assert_output_replays(folder, *passes, "--mlir-print-op-generic", "--mlir-print-debuginfo")


@pytest.mark.slow(keep=2)
@each_case(sample(cases(), 8))
def test_upstream_may_optimise_and_free(folder):
    """Sharing, hoisting and fusion must not move a read past a write."""
    optimise = ["--canonicalize", "--cse", "--loop-invariant-code-motion", "--linalg-fuse-elementwise-ops"]
    at = PIPELINE.index("--convert-bufferization-to-memref")
    pipeline = [*optimise, *PIPELINE[:at], "--buffer-deallocation-pipeline", *PIPELINE[at:]]
    assert_output_replays(folder, "--triton-to-linalg", pipeline=pipeline)


@pytest.mark.slow(keep=3)
@each_case(sorted({*cases("tutorial")[:4], *sample(cases(), 20)}))
def test_default_bufferization_and_deallocation(folder):
    assert_replays(folder, load_upstream(folder / KERNEL_FILE, pipeline=STRICT_PIPELINE))


@pytest.mark.slow(keep=3)
@each_case(sample(cases(), 31))
def test_fused_tiled_and_vectorized(folder):
    assert_replays(folder, load_upstream(folder / KERNEL_FILE, pipeline=VECTOR_PIPELINE))


def test_the_documented_commands_build_the_example(tmp_path):
    session = re.search(r"```console\n(\$ mlir-opt.*?)```", (ROOT / "docs/linalg.md").read_text(), re.DOTALL)
    *commands, printed = session[1].replace("\\\n", "").splitlines()
    assert commands[0].split()[-len(PIPELINE) :] == PIPELINE
    (tmp_path / "add.mlir").write_text(tilewright.compile(EXAMPLE / KERNEL_FILE))
    (tmp_path / "examples").symlink_to(EXAMPLE.parent)
    script = " && ".join(command.removeprefix("$ ") for command in commands)
    assert subprocess.check_output(script, shell=True, cwd=tmp_path, text=True).strip() == printed
