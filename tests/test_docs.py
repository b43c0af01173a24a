"""The manual's `python` and `sh` blocks run, and its links lead somewhere."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
from support.corpus import ROOT
from support.recorded import EXAMPLE

import tilewright

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Each block is a file of its own, as Triton reads a kernel's source. The Python ones share their names.
RUNNER = """
import runpy, subprocess, sys
names = {}
for path in sys.argv[1:]:
    if path.endswith(".sh"):
        subprocess.run(["bash", "-e", path], check=True)
    else:
        names = runpy.run_path(path, names, "__main__")
"""


def page_id(page):
    return str(page.relative_to(ROOT))


def skip_without_needs(code):
    code += "".join((ROOT / name).read_text("utf-8") for name in re.findall(r"examples/\w+\.py", code))
    for package in ("triton", "torch"):
        if f"import {package}" in code and not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    for program in set(re.findall(r"[\w-]+-22\b", code)):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=page_id
)
def test_examples_run(page, tmp_path):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    skip_without_needs("".join(code for _, code in blocks))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    names = [f"block{number}.{'py' if kind == 'python' else 'sh'}" for number, (kind, _) in enumerate(blocks)]
    for name, (_, code) in zip(names, blocks):
        (tmp_path / name).write_text(code, "utf-8")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    outcome = subprocess.run(
        [sys.executable, "-c", RUNNER, *names],
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "TRITON_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def architecture_excerpts():
    """Each block of the walk through the levels, after the level that its sentence names in bold."""
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    section = page.partition("## One kernel through every level")[2].partition("\n## ")[0]
    found = re.findall(r"In \*\*\[?`?([\w+ ]+).*?```text\n(.*?)```", section, re.DOTALL)
    assert len(found) == section.count("```text") > 5
    return [
        pytest.param({"LLVM IR": "llvm", "C++": "cpp"}.get(name, name), text, id=name) for name, text in found
    ]


@pytest.mark.parametrize(("level", "excerpt"), architecture_excerpts())
def test_excerpts_of_the_architecture_are_in_the_output(level, excerpt):
    kernel = EXAMPLE / "kernel.ttir"
    output = kernel.read_text("utf-8") if level == "tt" else tilewright.compile(kernel, level)

    def unnumbered(text):
        return re.sub(r"(%[a-z]*|\bv_)\d+", r"\1N", text).splitlines()

    lines = iter(unnumbered(output))
    for quoted in unnumbered(excerpt):
        pattern = re.compile(".*".join(map(re.escape, quoted.split("..."))))
        assert any(pattern.fullmatch(line.strip()) for line in lines), f"no {quoted} in\n{output}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=page_id)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page_id(page) for page in PAGES[1:] if f"({page_id(page)})" not in readme] == []
