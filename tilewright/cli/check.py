"""`tilewright check`: replaying recorded cases."""

import textwrap
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tilewright.cli.files import read_input
from tilewright.cli.mlir_flags import verifying
from tilewright.cli.progress import progress_bar
from tilewright.errors import Error, KernelError
from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case
from tilewright.runtime.kernel import Progress
from tilewright.runtime.replay import replay
from tilewright.syntax.reader import parse
from tilewright.targets.driver import choose_engine, load_module, passes_of
from tilewright.targets.record import Options
from tilewright.timing import timed


def check(
    paths: Sequence[Path], engine: str | None, options: Options, bisect: bool, flags: Namespace
) -> bool:
    """Print a line for each case in or below `paths`, and say whether all passed."""
    choose_engine(engine, options)  # Settings that do not combine are one error, not one for each case.
    folders = find_cases(paths)
    failed = 0
    with progress_bar("checking") as progress:
        for done, folder in enumerate(folders):

            def within_case(share: float, done: int = done) -> None:
                progress((done + share) / len(folders))

            within_case(0)
            faults = []
            try:
                with verifying(flags, partial(read_input, folder / KERNEL_FILE)):
                    faults = _faults(folder, engine, options, bisect, within_case)
            except Error as error:
                faults = [str(error)]
            failed += bool(faults)
            details = [textwrap.indent(fault, "  ") for fault in faults]
            print("\n".join([f"{'FAIL' if faults else 'ok  '} {folder}", *details]), flush=True)
    print(f"{len(folders) - failed} passed, {failed} failed")
    return not failed


def _faults(
    folder: Path, engine: str | None, options: Options, bisect: bool, progress: Progress
) -> list[str]:
    case = read_case(folder)
    kernel = load_module(parse(folder / KERNEL_FILE), engine, options)
    try:
        with timed("Launch"):
            faults = replay(case, kernel, progress)
    except KernelError as error:
        if options.sanitize or not bisect:
            raise
        faults = [str(error)]
    if faults and bisect:
        from tilewright.runtime import bisection

        target = choose_engine(engine, options)
        verdict = bisection.bisect(parse(folder / KERNEL_FILE), passes_of(target, options), case)
        if target.name == "native" and not verdict.faults and not verdict.unchecked:
            from tilewright.targets.native import blame

            return [*faults, blame(parse(folder / KERNEL_FILE), case, options)]
        faults.append(str(verdict))
    return faults
