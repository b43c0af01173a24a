"""`tilewright profile` for a recorded case, or for IR with its arguments: cycles on the model of Ascend."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from tilewright.cli.files import read_input, read_kernel, write_output
from tilewright.cli.run import parse_grid, read_arguments
from tilewright.errors import Error
from tilewright.runtime.ascend_profile import report, timeline
from tilewright.runtime.cases import KERNEL_FILE, read_case
from tilewright.syntax.reader import parse
from tilewright.targets.ascend_timing import TimedKernel
from tilewright.targets.record import Options


def profile_on_ascend(
    source: Path,
    words: Sequence[str],
    *,
    grid: str | None,
    signature: str | None,
    options: Options,
    blocks: int | None,
    trace: Path | None,
    as_json: bool,
) -> str:
    if source.is_dir():
        if words or grid is not None or signature is not None:
            raise Error(f"{source} is a recorded case, which has its own grid and arguments")
        case = read_case(source)
        timed = TimedKernel(parse(*read_input(source / KERNEL_FILE)), options, blocks)
        profile = timed.profile(case.grid, case.arguments(case.fresh_buffers()))
    else:
        text, name = read_kernel(source, signature)
        if grid is None:
            raise Error(f"{source} needs --grid and its arguments, as for tilewright run")
        sizes = parse_grid(grid)
        timed = TimedKernel(parse(text, name), options, blocks)
        profile = timed.profile(sizes, read_arguments(timed.kernel.signature, words))
    if trace is not None:
        write_output(trace, timeline(timed.log))
    if as_json:
        return json.dumps(dataclasses.asdict(profile), indent=2) + "\n"
    return report(timed.kernel.signature.name, timed.arch, profile)
