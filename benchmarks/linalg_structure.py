"""The buffers, copies and scalar loops that are left once upstream MLIR has bufferized the linalg output.

    python benchmarks/linalg_structure.py ../shared/corpus --peer PATH/TO/triton-adapter-opt

A case counts if both outputs, built by upstream MLIR, give its recorded values. It needs the `dev` extra.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from hashlib import sha256
from pathlib import Path

from compile_time import PEER_PASSES, PEER_PATIENCE_SECONDS
from rich.progress import track

import tilewright
from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.replay import replay

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.upstream import PIPELINE, BuildError, load_linalg, structure_of, tool

TO_LINALG = PIPELINE[: PIPELINE.index("--empty-tensor-to-alloc-tensor")]
BUFFERIZE = PIPELINE[len(TO_LINALG) : PIPELINE.index("--convert-linalg-to-loops")]
TIDY = ["--canonicalize", "--cse"]
PIPELINES = {
    "bufferized": [*TO_LINALG, *BUFFERIZE, *TIDY],
    "fused first": [
        *TO_LINALG,
        "--linalg-fuse-elementwise-ops",
        "--eliminate-empty-tensors",
        *BUFFERIZE,
        *TIDY,
    ],
}
MEASURES = ("buffers", "copies", "scalar loops")


def peer_output(peer: Path, path: Path) -> str | None:
    """As MLIR 22 reads it. None if the peer refuses the kernel, or does not finish."""
    try:
        done = subprocess.run(
            [peer, path, *PEER_PASSES],
            capture_output=True,
            text=True,
            timeout=PEER_PATIENCE_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return None
    text = re.sub(r"(?m)^ *(annotation\.mark|gpu\.barrier).*\n", "", done.stdout)
    text = re.sub(r"to_memref (.*) : (memref<(\w+).*>)", r"to_buffer \1 : tensor<\3> to \2", text)
    return re.sub(r"(bufferization\.to_tensor .* : memref<(\w+).*>)", r"\1 to tensor<\2>", text)


def with_our_calling_convention(text: str, name: str) -> str:
    """The peer takes two workspaces first, and ranked memrefs."""
    header = re.search(rf"func\.func @{name}\((.*?)\)(?: attributes| \{{\n)", text)
    if header is None:
        raise BuildError(f"there is no function {name}")
    types = re.findall(r"%arg\d+: ([^ ,]+)", header[1])
    parameters = [f"%a{at}: {type.replace('?', '*')}" for at, type in enumerate(types)][2:]
    lines = [f"func.func @{name}({', '.join(parameters)}) {{", "%size = arith.constant 1 : index"]
    arguments = []
    for at, type in enumerate(types):
        if at < 2:
            lines.append(f"%b{at} = memref.alloca(%size) : {type}")
        elif type.startswith("memref"):
            window = "offset: [0], sizes: [%size], strides: [1]"
            lines.append(
                f"%b{at} = memref.reinterpret_cast %a{at} to {window} : {type.replace('?', '*')} to {type}"
            )
        arguments.append(f"%b{at}" if type.startswith("memref") else f"%a{at}")
    lines += [
        f"func.call @peer({', '.join(arguments)}) : ({', '.join(types)}) -> ()",
        "func.return",
        "}",
        "}",
    ]
    renamed = text.replace(f"func.func @{name}(", "func.func @peer(")
    return renamed[: renamed.rindex("}")] + "\n".join(lines)


def is_right(folder: Path, text: str, is_peers: bool) -> bool:
    signature = signature_of(tilewright.parse(folder / KERNEL_FILE))
    try:
        callable_text = with_our_calling_convention(text, signature.name) if is_peers else text
        return not replay(read_case(folder), load_linalg(callable_text, signature))
    except (BuildError, tilewright.Error):
        return False


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", type=Path, required=True, help="the path of triton-adapter-opt")
    parser.add_argument("--every", type=int, default=1, help="take only every so many cases")
    parser.add_argument("--verdicts", type=Path, help="a file that remembers which outputs were right")
    options = parser.parse_args()
    verdicts = (
        json.loads(options.verdicts.read_text()) if options.verdicts and options.verdicts.exists() else {}
    )

    def passes(folder: Path, text: str, is_peers: bool) -> bool:
        key = f"{folder.name} {sha256(text.encode()).hexdigest()}"
        if key not in verdicts:
            verdicts[key] = is_right(folder, text, is_peers)
            if options.verdicts:
                options.verdicts.write_text(json.dumps(verdicts))
        return verdicts[key]

    folders = list(find_cases([options.folder]))[:: options.every]
    totals = {(pipeline, side): Counter() for pipeline in PIPELINES for side in ("ours", "peer")}
    compared = 0
    for folder in track(folders, "building", transient=True):
        theirs = peer_output(options.peer.resolve(), folder / KERNEL_FILE)
        if theirs is None or not passes(folder, theirs, is_peers=True):
            continue
        ours = tilewright.compile(folder / KERNEL_FILE)
        if not passes(folder, ours, is_peers=False):
            print(f"our output is wrong for {folder}")
            continue
        compared += 1
        for (pipeline, side), total in totals.items():
            text = ours if side == "ours" else theirs
            total.update(structure_of(tool("mlir-opt-22", *PIPELINES[pipeline], text=text)))
    print(f"both get {compared} of {len(folders)} cases right\n{'':26}{'ours':>8}{'peer':>8}{'ratio':>8}")
    for pipeline in PIPELINES:
        for measure in MEASURES:
            ours, theirs = (totals[pipeline, side][measure] for side in ("ours", "peer"))
            print(f"{pipeline:13}{measure:13}{ours:8}{theirs:8}{ours / max(theirs, 1):8.2f}")


if __name__ == "__main__":
    main()
