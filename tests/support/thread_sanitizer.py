"""Building native code with ThreadSanitizer's calls in it. Imports no xDSL, as a guest uses it too."""

import re
import subprocess

from tilewright.runtime.native import scheduler
from tilewright.runtime.native.host import compile_object

ORDERINGS = re.compile(r"\b(seq_cst|acquire|release)\b(?=[ ,\n])")


def compile_sanitized(text, cpu, is_relaxed=False):
    """If it `is_relaxed`, no atomic orders anything. On x86 that would be much the same machine code."""
    passes = ["-passes=forceattrs,function(sroa,tsan)", "-force-attribute=sanitize_thread"]
    options = [
        "-tsan-instrument-memintrinsics=0",
        "-tsan-instrument-func-entry-exit=0",
        f"-mtriple={cpu.triple}",
    ]
    source = ORDERINGS.sub("monotonic", text) if is_relaxed else text
    done = subprocess.run(
        ["opt-22", "-S", *passes, *options], input=source, stdout=subprocess.PIPE, text=True, check=True
    )
    return compile_object(done.stdout, cpu)


def use_scheduler(machine_code):
    scheduler.compile_object = lambda text, cpu: machine_code
