"""Every reader gives the same output however a file was saved or named."""

import json
import shutil

import pytest
from support.commands import refusal, run
from support.recorded import EXAMPLE

TRITON, PTO = EXAMPLE / "kernel.ttir", EXAMPLE.parent / "add.pto"

SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "non-ascii comments": lambda text: "// größe × 大小 🙂\n" + text.replace("{\n", "{ // \u2028é\n"),  # noqa: RUF001
    "tabs, and no last newline": lambda text: text.replace("  ", "\t").rstrip(),
}
NAMES = ["my kernels/first try{}", "größe{}", "kernel.mlir"]

OUR_READERS = {
    "compile Triton IR": (TRITON, ["tilewright", "compile"]),
    "compile PTO": (PTO, ["tilewright", "compile"]),
    "tilewright-opt": (TRITON, ["tilewright-opt", "--triton-to-linalg-experimental"]),
    "tilewright-opt in parts": (TRITON, ["tilewright-opt", "--split-input-file"]),
    "tilewright-ptoas": (PTO, ["tilewright-ptoas", "--enable-insert-sync"]),
}
READERS = OUR_READERS | {
    "xdsl-opt on Triton IR": (TRITON, ["xdsl-opt", "-f", "ttir"]),
    "xdsl-opt on PTO": (PTO, ["xdsl-opt", "-f", "ttir"]),
}
each_reader = pytest.mark.parametrize(("source", "command"), READERS.values(), ids=READERS)
each_way_of_saving = pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)


def output_of(*words, stdin=""):
    status, output, errors = run(*words, stdin=stdin)
    assert (status, errors) == (0, "")
    assert output
    return output


@each_reader
@each_way_of_saving
def test_however_it_was_saved(tmp_path, source, command, save):
    text = save(source.read_text())
    (tmp_path / source.name).write_bytes(text.encode())
    assert output_of(*command, tmp_path / source.name) == output_of(*command, source)
    standard_input = [] if command[0] == "xdsl-opt" else ["-"]
    assert output_of(*command, *standard_input, stdin=text) == output_of(*command, source)


@each_reader
@pytest.mark.parametrize("name", NAMES)
def test_however_it_is_named(tmp_path, source, command, name):
    path = tmp_path / name.format(source.suffix)
    path.parent.mkdir(exist_ok=True)
    assert output_of(*command, shutil.copy(source, path)) == output_of(*command, source)


@pytest.mark.parametrize(("source", "command"), OUR_READERS.values(), ids=OUR_READERS)
def test_our_own_commands_take_any_extension(tmp_path, source, command):
    assert output_of(*command, shutil.copy(source, tmp_path / "KERNEL.TXT")) == output_of(*command, source)


@pytest.mark.parametrize("save", list(SAVED_AS.values())[:3], ids=list(SAVED_AS)[:3])
@pytest.mark.parametrize(
    "fault", [("// out", "out"), ("arith.addf", "arith.plus")], ids=["first line", "later line"]
)
def test_errors_keep_their_place(save, fault):
    text = TRITON.read_text().replace(*fault)
    assert refusal("tilewright", "compile", "-", stdin=save(text)) == refusal(
        "tilewright", "compile", "-", stdin=text
    )


@each_way_of_saving
def test_recorded_case(tmp_path, save):
    folder = shutil.copytree(EXAMPLE, tmp_path / "my cases [1]" / "größe")
    launch = json.loads((folder / "case.json").read_text()) | {"origin": "größe 大小"}
    launch_text = json.dumps(launch, indent=2, ensure_ascii=False)
    # JSON has no comments.
    (folder / "case.json").write_bytes((launch_text if "//" in save("") else save(launch_text)).encode())
    (folder / "kernel.ttir").write_bytes(save(TRITON.read_text()).encode())
    output = output_of("tilewright", "check", folder.parent, "--engine", "reference")
    assert output == f"ok   {folder}\n1 passed, 0 failed\n"
