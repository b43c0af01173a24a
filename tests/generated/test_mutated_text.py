"""Mutated IR is compiled or refused: never a traceback, a crash or a hang."""

import random
from collections import Counter
from functools import cache

import pytest
from support.corpus import FULL, ROOT, SHARED
from support.mutation import compile_or_refuse, mutate

INPUTS_PER_SEED = 1000 if FULL else 500
LONGEST = 5000
TRITON_TARGETS = ["tts", "linalg", "linalg", "llvm", "llvm", "cpp", "reference", "native"]
PTO_TARGETS = ["pto", "cpp", "cpp", "ascend"]


@cache
def originals(is_pto):
    """Our own examples and tests, and the shared inputs where they are present."""
    folders = ROOT / "examples", ROOT / "tests/filecheck", SHARED
    paths = sorted(
        path
        for folder in folders
        for suffix in ("ttir", "mlir", "pto")
        for path in folder.rglob(f"*.{suffix}")
    )
    pieces = (piece for path in paths for piece in path.read_text().split("// -----"))
    texts = (
        "".join(line for line in piece.splitlines(True) if not line.lstrip().startswith("//"))
        for piece in pieces
    )
    return [text for text in texts if len(text) < LONGEST and ("pto." if is_pto else "tt.func") in text]


def mutated_inputs(seed):
    generator = random.Random(seed)
    for _ in range(INPUTS_PER_SEED):
        is_pto = generator.random() < 0.35
        text = mutate(generator.choice(originals(is_pto)), generator)
        if is_pto:
            yield text, generator.choice(PTO_TARGETS), 1
        else:
            yield text, generator.choice(TRITON_TARGETS), generator.choice([1, 1, 1, 3])


@pytest.mark.parametrize("seed", range(50 if FULL else 1))
def test_mutated_text(seed, sandbox, tmp_path):
    outcomes, faults = Counter(), []
    for number, (text, target, blockify) in enumerate(mutated_inputs(seed)):
        try:
            outcomes[sandbox.call(compile_or_refuse, text, target, blockify)] += 1
        except AssertionError as fault:
            path = tmp_path / f"{number}-{target}-{blockify}.mlir"
            path.write_bytes(text.encode(errors="surrogateescape"))
            faults.append(f"{path}\n{fault}")
    print(dict(outcomes))
    assert not faults, "\n".join(faults)
    assert outcomes["compiled"] and outcomes["refused by the reader"]
