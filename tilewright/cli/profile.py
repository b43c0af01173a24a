"""`tilewright profile`: where the kernels of a script spend their time."""

import dataclasses
import json
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

from tilewright.cli.files import write_output
from tilewright.errors import Error

if TYPE_CHECKING:
    from tilewright.profiling.launches import Log


def profile_script(script: Path, arguments: Sequence[str], as_json: bool, output: Path | None) -> None:
    """Run `script` as `python` would. The profile is written however it ends, if it launched a kernel."""
    from tilewright.triton_backend.releases import check_release

    if not script.is_file():
        raise Error(f"{script}: no such file")
    check_release()
    from tilewright.triton_backend.profiling import profiling

    with profiling() as log:
        try:
            _run(script, arguments)
        except SystemExit as exit:
            if exit.code:
                raise
        finally:
            if log.kernels:
                write_output(output, _profile(log, as_json))
    if not log.kernels:
        raise Error(f"{script} launched no @triton.jit kernel on the cpu back end")


def _run(script: Path, arguments: Sequence[str]) -> None:
    with (
        mock.patch.object(sys, "path", [str(script.resolve().parent), *sys.path]),
        mock.patch.object(sys, "argv", [str(script), *arguments]),
    ):
        runpy.run_path(str(script), run_name="__main__")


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
