"""Print the lowest version of each requirement in pyproject.toml, for pip.

With no argument, those for building and running. Otherwise, those of the extra that it names.
"""

import re
import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
if extra := sys.argv[1:]:
    requirements = settings["project"]["optional-dependencies"][extra[0]]
else:
    requirements = settings["build-system"]["requires"] + settings["project"]["dependencies"]
for requirement in requirements:
    if not (bound := re.match(r"([\w.-]+)>=([\d.]+)", requirement)):
        sys.exit(f"{requirement} needs a lower bound")
    print(f"{bound[1]}=={bound[2]}")
