"""Runs the `// RUN:` lines of every file under `tests/filecheck`: commands, pipes, `not`, `2>&1` and `%s`."""

import re
import shlex
from itertools import groupby
from pathlib import Path

import pytest
from support.commands import run

from tilewright.dialects.cpu import CPU
from tilewright.dialects.tt import TT
from tilewright.dialects.tts import TTS
from tilewright.targets.native import optimisations, tile_passes
from tilewright.universe import PASSES

RUN_LINE = re.compile(r"^// RUN: (.*)$", re.MULTILINE)
FOLDER = Path(__file__).parent / "filecheck"
FILES = sorted(path for path in FOLDER.rglob("*") if path.suffix in (".mlir", ".ttir", ".pto"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(FOLDER)))
def test_filecheck(path):
    lines = RUN_LINE.findall(path.read_text(encoding="utf-8"))
    assert lines, "the file has no RUN line"
    for line in lines:
        words = [word.replace("%s", str(path)) for word in shlex.split(line)]
        text = ""
        for command in (
            list(group) for is_pipe, group in groupby(words, lambda word: word == "|") if not is_pipe
        ):
            must_fail, joins_errors = command[0] == "not", command[-1] == "2>&1"
            outcome = run(*command[must_fail : len(command) - joins_errors], stdin=text)
            assert (outcome.status != 0) == must_fail, (
                f"{line}\n{outcome.output}{outcome.errors}\ninput:\n{text}"
            )
            text = outcome.output + (outcome.errors if joins_errors else "")


@pytest.mark.parametrize("dialect", [TT, TTS, CPU], ids=lambda dialect: dialect.name)
def test_every_op_has_an_input(dialect):
    valid = [
        path for path in FILES if path.is_relative_to(FOLDER / "dialects") and "invalid" not in path.stem
    ]
    inputs = re.sub("//.*", "", "".join(path.read_text(encoding="utf-8") for path in valid))
    assert {op.name for op in dialect.operations} <= set(re.findall(r"[\w.]+", inputs))


def test_every_pass_is_run_by_name():
    lines = (line for path in FILES for line in RUN_LINE.findall(path.read_text(encoding="utf-8")))
    words = {word.lstrip("-") for line in lines for word in re.findall(r"[\w-]+", line)}
    assert [name for name in PASSES if name not in words] == []


@pytest.mark.parametrize(
    "name", [*(each.name for each in tile_passes() if each.name.startswith("cpu-")), *optimisations()]
)
def test_a_native_optimisation_is_missed_when_it_is_off(name, monkeypatch):
    stem = name.removeprefix("cpu-").replace("-", "_")
    (path,) = FOLDER.glob(f"*/cpu/{stem}.mlir")
    monkeypatch.setattr(f"tilewright.{PASSES[name].replace(':', '.')}.apply", lambda *_: None)
    with pytest.raises(AssertionError):
        test_filecheck(path)
