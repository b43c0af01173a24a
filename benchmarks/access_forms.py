"""The share of tensor accesses that are strided or indexed, for each family of recorded cases.

    python benchmarks/access_forms.py ../shared/corpus

Accesses whose addresses depend on loaded data are left out: no analysis could give them a stride.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from rich.progress import track

import tilewright
from tilewright.analysis.explanation import explain_accesses
from tilewright.passes.runner import run_passes
from tilewright.runtime.cases import KERNEL_FILE, find_cases
from tilewright.targets.structured import structured_passes


def tally(folder: Path) -> Counter[str]:
    accesses = explain_accesses(run_passes(tilewright.parse(folder / KERNEL_FILE), structured_passes()))
    counted = (access for access in accesses if access.shape and not access.data_dependent)
    return Counter(key for access in counted for key in ("accesses", access.form, access.mask))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    families: dict[str, Counter[str]] = defaultdict(Counter)
    for folder in track(find_cases([parser.parse_args().corpus]), "analysing", transient=True):
        families[folder.parent.name] += tally(folder)
    print(
        "| family | accesses | strided | indexed | gather | strided or indexed | masks that are intervals |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for family, count in families.items():
        forms = " | ".join(str(count[key]) for key in ("accesses", "strided", "indexed", "gather"))
        with_runs = 1 - count["gather"] / max(count["accesses"], 1)
        masks = f"{count['intervals']} of {count['intervals'] + count['predicate']}"
        print(f"| {family} | {forms} | {with_runs:.1%} | {masks} |")


if __name__ == "__main__":
    main()
