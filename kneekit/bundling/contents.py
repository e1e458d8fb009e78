"""A bundle's folder: its list of contents, what in it is ours to replace, and replacing it."""

import json
from pathlib import Path

from kneekit.bundling.wheels import WheelPlan, as_requirement
from kneekit.errors import OutputError, some_of
from kneekit.files.atomic import write_text
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_own_folder
from kneekit.version import __version__

BUNDLE_FORMAT = 1
CONTENTS, NOTEBOOK, PACKAGE, WHEELS = "kneekit-bundle.json", "score.ipynb", "package", "wheels"


def check_replaceable(folder: Path) -> None:
    """Refuse any folder but an empty one or a bundle, and a bundle whose two folders have been added to."""
    check_own_folder(folder, [CONTENTS], "bundle")
    if not (folder / CONTENTS).exists():
        return
    try:
        listed = set(json.loads((folder / CONTENTS).read_bytes())["sha256"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise OutputError(f"{folder / CONTENTS}: cannot be read. Remove the bundle, or choose a new folder.") from error
    if added := [name for name in _files(folder) if name not in listed]:
        raise OutputError(
            f"{folder}: has gained {some_of(added)} since it was bundled, which would be lost. "
            "Move that away, or choose a new folder."
        )


def write_contents(folder: Path, plan: WheelPlan, own_wheel: Path) -> None:
    """What the notebook is to check and install."""
    contents = {
        "format": BUNDLE_FORMAT,
        "kneekit": __version__,
        "wheel": f"{WHEELS}/{own_wheel.name}",
        "pythons": plan.pythons,
        "needed": plan.needed,
        "added": list(dict.fromkeys(map(as_requirement, plan.added))),
        "sha256": {name: sha256_of(folder / name) for name in _files(folder)},
    }
    write_text(folder / CONTENTS, json.dumps(contents, indent=1) + "\n")


def move_in(staging: Path, folder: Path) -> None:
    """Wherever a kill falls, the folder holds parts of one bundle only, and has its notebook only when it is whole."""
    for name in (NOTEBOOK, WHEELS, PACKAGE):
        if (folder / name).exists():
            (folder / name).replace(staging / f"old-{name}")
    for name in (CONTENTS, PACKAGE, WHEELS, NOTEBOOK):
        (staging / name).replace(folder / name)


def _files(folder: Path) -> list[str]:
    """Those of the two folders, without a file manager's hidden leavings."""
    paths = (path for name in (PACKAGE, WHEELS) for path in (folder / name).rglob("[!.]*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)
