"""Structuring branches and inlining calls keep what a kernel computes, and refuse what they cannot do."""

import random

import numpy as np
import pytest

import tilewright
from tilewright.limits import MAX_NESTING
from tilewright.passes.runner import run_passes
from tilewright.syntax.printer import print_module
from tilewright.transforms.inline import InlinePass
from tilewright.transforms.structure_control_flow import StructureControlFlowPass

BLOCKS = 9


def flattened(text):
    module = run_passes(tilewright.parse(text), [StructureControlFlowPass(), InlinePass()])
    module.verify()
    return print_module(module)


def random_graph(rng):
    """The successors of each block: none, one or two later ones."""
    later = [range(block + 1, min(block + 5, BLOCKS)) for block in range(BLOCKS)]
    return [rng.choices(targets, k=rng.choice([0, 1, 2, 2, 2, 2])) if targets else [] for targets in later]


def kernel_of_graph(graph):
    """Block b mixes b into a number, steps a pointer, stores, and branches on bit b of the program id."""
    lines = [
        "tt.func private @walk(%start: !tt.ptr<i32>, %id: i32) -> i32 {",
        "%one = arith.constant 1 : i32",
    ]
    lines.append("cf.br ^b0(%id, %start : i32, !tt.ptr<i32>)")
    for b, successors in enumerate(graph):
        lines += [
            f"^b{b}(%x{b}: i32, %p{b}: !tt.ptr<i32>):",
            f"%k{b} = arith.constant {b} : i32",
            f"%twice{b} = arith.addi %x{b}, %x{b} : i32",
            f"%y{b} = arith.addi %twice{b}, %k{b} : i32",
            f"%q{b} = tt.addptr %p{b}, %one : !tt.ptr<i32>, i32",
            f"tt.store %q{b}, %y{b} : !tt.ptr<i32>",
            f"%bits{b} = arith.shrui %id, %k{b} : i32",
            f"%c{b} = arith.trunci %bits{b} : i32 to i1",
        ]
        jumps = ", ".join(f"^b{to}(%y{b}, %q{b} : i32, !tt.ptr<i32>)" for to in successors)
        lines.append(
            [f"tt.return %y{b} : i32", f"cf.br {jumps}", f"cf.cond_br %c{b}, {jumps}"][len(successors)]
        )
    return (
        "\n".join(lines)
        + f"""}}
    tt.func public @kernel(%out: !tt.ptr<i32>) {{
      %id = tt.get_program_id x : i32
      %width = arith.constant {BLOCKS + 1} : i32
      %offset = arith.muli %id, %width : i32
      %row = tt.addptr %out, %offset : !tt.ptr<i32>, i32
      %last = tt.call @walk(%row, %id) : (!tt.ptr<i32>, i32) -> i32
      tt.store %row, %last : !tt.ptr<i32>
      tt.return
    }}"""
    )


def trace(graph, program):
    values, block = [program], 0
    while True:
        values.append(2 * values[-1] + block)
        if not graph[block]:
            return [values[-1], *values[1:]] + [0] * (BLOCKS + 1 - len(values))
        block = graph[block][0 if program >> block & 1 else -1]


@pytest.mark.slow(keep=8)
@pytest.mark.parametrize("seed", range(25))
def test_any_graph_without_cycles_keeps_its_paths(seed):
    graph, programs = random_graph(random.Random(seed)), 1 << (BLOCKS - 2)
    text = flattened(kernel_of_graph(graph))
    assert "cf." not in text.replace("scf.", "") and "tt.call" not in text
    assert text.count("tt.store") <= BLOCKS + 1
    out = np.zeros((programs, BLOCKS + 1), np.int32)
    tilewright.load(text, engine="reference")[programs](out)
    assert out.tolist() == [trace(graph, program) for program in range(programs)]


def chain_of_branches(count, other_target):
    blocks = [f"cf.cond_br %c, {other_target(at)}, ^b{at}\n^b{at}:" for at in range(count)]
    return "\n".join(["tt.func @k(%c: i1) {", *blocks, "cf.br ^end\n^end:\ntt.return\n}"])


def chain_of_calls(count, calls_each):
    lines = ["tt.func private @f0() {\ntt.return\n}"]
    for at in range(1, count + 1):
        calls = [f"tt.call @f{at - 1}() : () -> ()"] * calls_each
        lines += [f"tt.func {'public' if at == count else 'private'} @f{at}() {{", *calls, "tt.return\n}"]
    return "\n".join(lines)


@pytest.mark.slow
def test_branches_in_sequence_do_not_nest():
    assert flattened(chain_of_branches(2000, lambda at: f"^b{at}")).count("scf.if") == 2000


REFUSED = {
    "loop of branches": "tt.func @k(%c: i1) {\ncf.br ^a\n^a:\ncf.cond_br %c, ^a, ^b\n^b:\ntt.return\n}",
    "use cf.cond_br": "tt.func @k(%n: i32) {\ncf.switch %n : i32, [\ndefault: ^a\n]\n^a:\ntt.return\n}",
    "other branches or early returns": chain_of_branches(10 * MAX_NESTING, lambda at: "^end"),
    "recursive .@k -> @k": "tt.func @k() {\ntt.call @k() : () -> ()\ntt.return\n}",
    "has no body": "tt.func private @f()\ntt.func @k() {\ntt.call @f() : () -> ()\ntt.return\n}",
    "nests calls and regions": chain_of_calls(20 * MAX_NESTING, 1),
    "would make inlining add": chain_of_calls(40, 2),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals(reason):
    with pytest.raises(tilewright.Error, match=rf"^<text>:\d+:\d+: error: .*{reason}"):
        flattened(REFUSED[reason])


def test_a_value_is_visible_only_where_its_block_dominates():
    text = """tt.func @k(%c: i1) -> i1 {
      cf.cond_br %c, ^a, ^b
    ^a:
      %x = arith.xori %c, %c : i1
      cf.br ^b
    ^b:
      tt.return %x : i1
    }"""
    with pytest.raises(tilewright.Error, match="uses %x where it is not defined"):
        tilewright.parse(text)
    assert "arith.xori" in flattened(text.replace("cf.cond_br %c, ^a, ^b", "cf.br ^a"))
