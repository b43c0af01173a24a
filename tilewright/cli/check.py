"""`tilewright check`: replaying recorded cases."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from tilewright.cli.progress import progress_bar
from tilewright.errors import Error, KernelError
from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case
from tilewright.runtime.kernel import Progress
from tilewright.runtime.options import Options
from tilewright.runtime.replay import replay
from tilewright.syntax.reader import parse


def check(paths: Sequence[Path], options: Options, bisect: bool) -> bool:
    """Print a line for each case in or below `paths`, and say whether all passed."""
    folders = find_cases(paths)
    failed = 0
    with progress_bar("checking") as progress:
        for done, folder in enumerate(folders):

            def within_case(share: float, done: int = done) -> None:
                progress((done + share) / len(folders))

            within_case(0)
            try:
                faults = _faults(folder, options, bisect, within_case)
            except Error as error:
                faults = [str(error)]
            failed += bool(faults)
            details = [textwrap.indent(fault, "  ") for fault in faults]
            print("\n".join([f"{'FAIL' if faults else 'ok  '} {folder}", *details]), flush=True)
    print(f"{len(folders) - failed} passed, {failed} failed")
    return not failed


def _faults(folder: Path, options: Options, bisect: bool, progress: Progress) -> list[str]:
    case = read_case(folder)
    kernel = options.load(parse(folder / KERNEL_FILE))
    try:
        faults = replay(case, kernel, progress)
    except KernelError as error:
        if options.sanitize:
            raise
        faults = [str(error)]
    if faults and bisect:
        from tilewright.runtime import bisection

        faults.append(str(bisection.bisect(parse(folder / KERNEL_FILE), options.engine_passes(), case)))
    return faults
