"""What Triton IR can be compiled to and run on: one record for each target, beside its pipeline.

Ours are found as another package's are, through the entry points in `pyproject.toml`. Importing this imports
none of them, and no xDSL.
"""

from tilewright.targets.record import Options, Target
from tilewright.targets.registry import find_target, named_passes

__all__ = ["Options", "Target", "find_target", "named_passes"]
