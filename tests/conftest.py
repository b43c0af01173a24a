import os
import zlib
from collections import defaultdict
from contextlib import ExitStack

import pytest


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow cases too, as naming any test does")
    parser.addoption("--full", action="store_true", help="run every sweep in full, not on its fixed sample")
    parser.addoption(
        "--emulate", metavar="CORE", help="launch native kernels under qemu, as on armv8.2 or sse4.2"
    )
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail a test that would be skipped, unless for lack of ../shared",
    )


def pytest_configure(config):
    # Samples are drawn while test modules are imported, in this process and in each worker.
    if config.getoption("--full"):
        os.environ["TILEWRIGHT_FULL_TESTS"] = "1"
    elif not (config.getoption("--slow") or config.option.file_or_dir or config.option.keyword):
        os.environ["TILEWRIGHT_QUICK_TESTS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _emulation(request):
    if core := request.config.getoption("--emulate"):
        from support.emulation import emulator

        request.addfinalizer((stack := ExitStack()).close)
        stack.enter_context(emulator(core).as_native())


def pytest_report_header():
    if os.environ.get("TILEWRIGHT_QUICK_TESTS"):
        return "the quick run: --slow adds the slow cases, and --full runs each sweep in full"


def pytest_collection_modifyitems(config, items):
    """The quick run keeps the same few cases of each slow test."""
    if not os.environ.get("TILEWRIGHT_QUICK_TESTS"):
        return
    cases = defaultdict(list)
    for item in items:
        if mark := item.get_closest_marker("slow"):
            cases[item.function, mark.kwargs.get("keep", 0)].append(item)
    left_out = set()
    for (_, keep), all_cases in cases.items():
        # By a hash, since even steps could fall on one value of a parameter.
        left_out.update(sorted(all_cases, key=lambda item: zlib.crc32(item.name.encode()))[keep:])
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def _fail_if_skipped(report, config):
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    # Anyone can install the tools, but not everyone has the shared material.
    if is_skip and config.getoption("--no-skips") and "../shared is absent" not in report.longrepr[-1]:
        report.outcome = "failed"
        report.longrepr = f"skipped under --no-skips: {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)
