"""`tilewright profile`: where the kernels of a script spend their time."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.cli.files import STANDARD_STREAM, write_output
from tilewright.errors import Error

if TYPE_CHECKING:
    from tilewright.profiling.launches import Log


def with_script_set_apart(words: list[str]) -> list[str]:
    """As for `python`, all that follows the script is the script's, even a flag of ours."""
    start = next((at for at, word in enumerate(words) if word == "--" or word.endswith(".py")), None)
    return words if start is None or words[start] == "--" else [*words[:start], "--", *words[start:]]


def profile_script(
    script: Path, arguments: Sequence[str], as_json: bool, output: Path | None, stands_in: bool
) -> None:
    """Run `script` as `python` would. The profile is written however it ends, if it launched a kernel."""
    from tilewright.triton_backend.releases import check_release

    check_release()
    from tilewright.cli.python import python
    from tilewright.triton_backend.profiling import profiling

    # The script may change the working directory.
    destination = output if output is None or str(output) == STANDARD_STREAM else output.absolute()
    with profiling() as log:
        try:
            status: object = python([str(script), *arguments], stands_in=stands_in)
        except SystemExit as exit:
            status = exit.code
        finally:
            if log.kernels:
                write_output(destination, _profile(log, as_json))
    if status:
        raise SystemExit(status)
    if not log.kernels:
        raise Error(f"{script} launched no @triton.jit kernel on the cpu back end")


def _profile(log: "Log", as_json: bool) -> str:
    from tilewright.profiling.findings import profile_kernel
    from tilewright.profiling.limits import Limits
    from tilewright.profiling.report import report
    from tilewright.runtime.native.scheduler import thread_count

    limits = Limits(thread_count())
    profiles = [profile_kernel(name, kernel, limits) for name, kernel in log.kernels.items()]
    profiles.sort(key=lambda profile: profile.run_seconds, reverse=True)
    if as_json:
        return json.dumps([dataclasses.asdict(profile) for profile in profiles], indent=2) + "\n"
    return report(profiles, limits.threads)
