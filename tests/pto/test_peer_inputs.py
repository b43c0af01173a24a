"""The inputs of PTOAS's own tests, and the bug report that this compiler started from."""

import json
import re

import pytest
from support.commands import refusal, run
from support.corpus import SHARED, needs_shared
from support.pto_checks import compiled, flag_pairs, hazards, races_without

from tilewright.dialects import pto
from tilewright.syntax.printer import print_module
from tilewright.syntax.reader import parse

pytestmark = needs_shared

FOLDER = SHARED / "peer-inputs" / "ptoas"
REPORT = SHARED / "reports" / "addptr_slot_buffer.pto"
INDEX = json.loads((FOLDER / "index.json").read_text()) if FOLDER.is_dir() else {}
# Inputs that no test of PTOAS runs, whose index guesses that they compile.
REFUSED = {
    "Complex__mix_kernel.pto": "'pto.trowmax' has the operands src, tmp, dst",
    "MatMul__tmatmulk.pto": "'pto.make_tensor_view' needs 1 sizes and 1 strides",
    "Subset__Subset.pto": "in a tile type",
    "basic__tpush_tpop_dir_both.pto": "needs a gm_slot_buffer on a3",
}
# Its own flags set event 1 and wait for event 2.
DEADLOCKS = "basic__eventid_array_no_cse.pto"
RUNS = [
    (name, each["flags"], each["expect"])
    for name, entry in INDEX.items()
    for each in (entry, *entry.get("also", ()))
]
ACCEPTED = [name for name, entry in INDEX.items() if entry["expect"] == "ok" and name not in REFUSED]


def synchronised(name):
    arch = re.search("--pto-arch=(a.)", INDEX[name]["flags"])
    return compiled(FOLDER / name, arch and arch[1])


def is_half_a_pipe_program(module):
    """Whether some direction has pushes and no pops, or pops and no pushes."""
    pushed, popped = (
        {op.direction for op in module.walk() if isinstance(op, kind)} for kind in (pto.TPushOp, pto.TPopOp)
    )
    return pushed != popped


def test_the_report_offsets_the_slot_buffer_in_both_kernels():
    outcome = run("tilewright-ptoas", "--pto-arch", "a3", REPORT)
    pipe = (
        r"(\w+) = get_block_idx\(\);\s+int64_t (\w+) = int64_t\(\1\);\s+int64_t (\w+) = \2 \* 2048;\s+"
        r"__gm__ float\* (\w+) = arg0 \+ \3;\s+"
        r"auto pipe = TPipe<0, Direction::DIR_C2V, 1024, 8, 8>\(\4, 0, 0\);"
    )
    for kernel in ("cube_kernel", "vector_kernel"):
        assert re.search(rf"void {kernel}\(__gm__ float\* arg0[^}}]*{pipe}", outcome.output)
    assert not hazards(compiled(REPORT))


@pytest.mark.slow(keep=35)
@pytest.mark.parametrize(("name", "flags", "expect"), RUNS)
def test_compiles_or_is_refused(name, flags, expect, tmp_path):
    command = "tilewright-ptoas", FOLDER / name, *flags.split(), "-o", tmp_path / "out.cpp"
    if name in ACCEPTED and expect == "ok":
        assert run(*command) == (0, "", "")
        assert "AICORE" in (tmp_path / "out.cpp").read_text()
    else:
        assert re.match(rf".*{name}:\d+:\d+: error: .*{REFUSED.get(name, '')}", refusal(*command))
        assert not list(tmp_path.iterdir())


@pytest.mark.slow(keep=10)
@pytest.mark.parametrize("name", ACCEPTED)
def test_no_race_or_deadlock(name):
    module = synchronised(name)
    looked_for = {"race", "flag deadlock", "leftover flag"}
    if not is_half_a_pipe_program(module):
        looked_for |= {"pipe deadlock", "leftover tile"}
    found = {hazard.kind for hazard in hazards(module)} & looked_for
    assert found == ({"flag deadlock", "leftover flag"} if name == DEADLOCKS else set())


@pytest.mark.slow(keep=15)
@pytest.mark.parametrize("name", ACCEPTED)
def test_prints_and_reads_back(name):
    module = parse(FOLDER / name)
    for generic in (False, True):
        assert parse(print_module(module, generic=generic)).is_structurally_equivalent(module)


@pytest.mark.slow
def test_nine_in_ten_flag_pairs_are_needed():
    needed = []
    for name in ACCEPTED:
        if not any(isinstance(op, pto.FlagOp) for op in parse(FOLDER / name).walk()):
            module = synchronised(name)
            needed += [races_without(module, pair) for pair in flag_pairs(module)]
    print(f"\nremoving a pair gives a race for {sum(needed)} of {len(needed)} pairs")
    assert len(needed) > 400
    assert sum(needed) >= 0.9 * len(needed)
