"""The first call of an autotuned op, flash-linear-attention's `chunk_gla`, beside another checkout.

    python benchmarks/first_call.py --other PATH/TO/bin/python

Each call is in a new process, with an empty cache and then with the one that it left. Both Pythons need
torch, Triton and flash-linear-attention. Importing those is not timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile

CALL = """
import time, torch
from fla.ops.gla import chunk_gla

q, k, v, gates = torch.randn(4, 1, 128, 2, 64)
gates = torch.nn.functional.logsigmoid(gates)
start = time.perf_counter()
chunk_gla(q, k, v, gates)
print(time.perf_counter() - start)
"""


def seconds(python: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TRITON_CACHE_DIR": cache}
        command = [python, "-W", "ignore", "-c", CALL]
        # Away from the checkout, or both would import it.
        runs = [subprocess.check_output(command, env=environment, cwd=cache) for _ in range(2)]
    return [float(output.split()[-1]) for output in runs]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--other", required=True, help="a Python that has the other checkout installed")
    options = parser.parse_args()
    for cache, ours, other in zip(("empty", "full"), seconds(sys.executable), seconds(options.other)):
        print(f"{cache} cache: {ours:.2f} s, {ours / other:.2f} of the other's {other:.2f} s")


if __name__ == "__main__":
    main()
