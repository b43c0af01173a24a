"""The inputs of triton-shared's and triton-ascend's own tests."""

import json
import re
import shlex

import pytest
from support.commands import run
from support.corpus import SHARED, needs_shared, sample
from support.upstream import needs_upstream, tool

import tilewright
from tilewright.syntax.printer import print_module

pytestmark = needs_shared


def valid_inputs(project):
    """The command lines of each input. One of triton-shared's expected errors is a limit of its own."""
    return {
        index.parent / name: entry["flags"]
        for index in sorted((SHARED / "peer-inputs" / project).rglob("index.json"))
        for name, entry in json.loads(index.read_text()).items()
        if not entry["expect_error"] or "make_tensor_ptr_ordering" in name
    }


def each_input(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


TRITON_SHARED = valid_inputs("triton-shared")


@pytest.mark.slow(keep=10)
@needs_upstream
@each_input(TRITON_SHARED)
def test_triton_shared_input_lowers_to_upstream_dialects(path):
    text = tilewright.compile(path, to="linalg")
    assert not re.search(r'(^|[=!])[ "]*tts?\.', text, re.MULTILINE)
    tool("mlir-opt-22", text=text)


@pytest.mark.slow(keep=9)
@each_input(sample(TRITON_SHARED, 40))
def test_triton_shared_command_lines_give_valid_ir(path):
    for flags in TRITON_SHARED[path]:
        status, output, errors = run("tilewright-opt", *shlex.split(flags), path)
        assert status == 0, errors
        tilewright.parse(output)


@each_input(valid_inputs("triton-ascend"))
def test_triton_ascend_input_prints_to_a_fixed_point(path):
    printed = print_module(tilewright.parse(path))
    assert print_module(tilewright.parse(printed)) == printed
