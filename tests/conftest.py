import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every sweep in full, not on its fixed sample")
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail a test that would be skipped, unless for lack of ../shared",
    )


def pytest_configure(config):
    # Samples are drawn while test modules are imported, in this process and in each worker.
    if config.getoption("--full"):
        os.environ["TILEWRIGHT_FULL_TESTS"] = "1"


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
