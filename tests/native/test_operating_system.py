"""What is particular to Linux and to macOS, on files and a C library that the tests make up."""

import errno
import os
import re
from types import SimpleNamespace

import pytest
from support.corpus import ROOT

import tilewright
from tilewright.runtime.native import operating_system

V1 = "sys/fs/cgroup/cpu/"
V2 = "sys/fs/cgroup/"


def quota(folder, microseconds):
    return {f"{folder}cpu.cfs_quota_us": f"{microseconds}\n", f"{folder}cpu.cfs_period_us": "100000\n"}


@pytest.fixture
def linux(tmp_path, monkeypatch):
    """Makes a root folder of the given files, on a machine that lets us use 16 cores."""
    monkeypatch.setattr(operating_system, "_IS_MACOS", False)
    monkeypatch.setattr(operating_system, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(16)), raising=False)

    def make(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return make


@pytest.mark.parametrize(
    ("groups", "files", "count"),
    [
        ("0::/\n", {V2 + "cpu.max": "max 100000\n"}, 16),
        ("0::/\n", {V2 + "cpu.max": "400000 100000\n"}, 4),
        ("0::/\n", {V2 + "cpu.max": "125000 50000\n"}, 3),
        ("0::/\n", {V2 + "cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {V2 + "cpu.max": "6400000 100000\n"}, 16),
        ("0::/pod/a:b\n", {V2 + "pod/cpu.max": "200000 100000\n", V2 + "pod/a:b/cpu.max": "max 100000\n"}, 2),
        ("0::/pod/a:b\n", {V2 + "pod/cpu.max": "800000 100000\n", V2 + "pod/a:b/cpu.max": "5 1\n"}, 5),
        ("0::/ours\n", {V2 + "theirs/cpu.max": "100000 100000\n"}, 16),
        ("3:cpuset:/x\n2:cpu,cpuacct:/docker/1f\n0::/\n", quota(V1, 600000), 6),
        ("3:cpuset:/x\n2:cpu:/job\n", quota(V1, -1) | quota(V1 + "job/", 300000) | quota(V1 + "x/", 1000), 3),
        ("2:cpu:/\n", quota(V1, -1), 16),
    ],
)
def test_a_containers_limit_bounds_the_threads(linux, groups, files, count):
    linux({"proc/self/cgroup": groups, **files})
    assert operating_system.processor_count() == count


def test_without_proc_all_cores_are_used_and_openmp_is_not(linux):
    assert operating_system.processor_count() == 16
    assert operating_system.openmp_of("never opened") == 0


def test_macos_needs_no_affinity(monkeypatch):
    monkeypatch.setattr(operating_system, "_IS_MACOS", True)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    assert operating_system.processor_count() == 10


def test_macos_features_come_from_sysctl(monkeypatch):
    answers = {b"FEAT_LSE": 1, b"FEAT_FP16": 1, b"FEAT_DotProd": 1, b"FEAT_FHM": 1, b"FEAT_BF16": 0}

    def sysctlbyname(name, answer, *rest):
        if (value := answers.get(name.removeprefix(b"hw.optional.arm."))) is None:
            return -1
        answer[0] = value
        return 0

    monkeypatch.setattr(operating_system, "_IS_MACOS", True)
    monkeypatch.setattr(operating_system, "_libc", SimpleNamespace(sysctlbyname=sysctlbyname))
    found = {name for name, is_there in operating_system.arm_features().items() if is_there}
    assert found == {"lse", "fullfp16", "dotprod", "fp16fml"}


def test_a_ban_on_executable_memory_is_named(monkeypatch):
    def refuse():
        raise OSError(errno.EACCES, "refused")

    monkeypatch.setattr(operating_system.llvm, "check_jit_execution", refuse)
    with pytest.raises(tilewright.Error, match=r"may not make memory executable \(Permission denied\)"):
        operating_system.new_linker()


def test_no_other_module_is_particular_to_a_system():
    particular = re.compile(
        r"sys\.platform|\bproc/|\bsys/fs|sched_[gs]etaffinity|cpu_count|futex|getauxval|prctl"
    )
    sources = [path for pattern in ("*.py", "*.ll") for path in (ROOT / "tilewright").rglob(pattern)]
    assert [path.name for path in sources if particular.search(path.read_text("utf-8"))] == [
        "operating_system.py"
    ]
