"""The share of tensor accesses that are strided or indexed, for each family of recorded cases.

    python benchmarks/access_forms.py ../shared/corpus

Accesses whose addresses depend on loaded data are left out: no analysis could give them a stride.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import tilewright
from tilewright.analysis.explanation import explain_accesses
from tilewright.pipelines import run_passes
from tilewright.pipelines.structured import structured_passes
from tilewright.runtime.cases import KERNEL_FILE, find_cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    families: dict[str, Counter[str]] = defaultdict(Counter)
    for folder in find_cases([parser.parse_args().corpus]):
        module = run_passes(tilewright.parse(folder / KERNEL_FILE), structured_passes())
        for access in explain_accesses(module):
            if access.shape and not access.data_dependent:
                families[folder.parent.name].update(["accesses", access.form, access.mask])
    print(
        "| family | accesses | strided | indexed | gather | strided or indexed | masks that are intervals |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for family, count in families.items():
        forms = " | ".join(str(count[key]) for key in ("accesses", "strided", "indexed", "gather"))
        with_runs = 1 - count["gather"] / count["accesses"]
        masks = f"{count['intervals']} of {count['intervals'] + count['predicate']}"
        print(f"| {family} | {forms} | {with_runs:.1%} | {masks} |")


if __name__ == "__main__":
    main()
