"""Running a bundle's notebook, and an environment that stands in for Kaggle's image."""

import json
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PYTHON = "{}.{}".format(*sys.version_info)


def code_cells(bundle):
    cells = json.loads((bundle / "score.ipynb").read_text())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def with_dependencies(names):
    """The installed distributions that ``names`` need, themselves included."""
    found, todo, seen = {}, [Requirement(name) for name in names], set()
    while todo:
        requirement = todo.pop()
        name, extras = canonicalize_name(requirement.name), frozenset({"", *requirement.extras})
        if (name, extras) in seen:
            continue
        seen.add((name, extras))
        found[name] = metadata.distribution(name)
        for needed in map(Requirement, found[name].requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in extras):
                todo.append(needed)
    return found


def make_image(folder, libraries):
    """A new environment that sees pip and ``libraries`` of the running one, and nothing else. Returns its python.

    The links lie outside the environment, where its pip will not uninstall through them.
    """
    links, home = folder / "libraries", folder / "venv"
    links.mkdir(parents=True)
    venv.create(home, symlinks=True)
    for distribution in with_dependencies(["pip", *libraries]).values():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (links / top).exists():
                (links / top).symlink_to(distribution.locate_file(top))
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    (site / "image.pth").write_text(f"{links}\n")
    return home / "bin" / "python"
