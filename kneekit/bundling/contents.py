"""A bundle's list of contents: what the notebook is to check and install, and what kneekit wrote."""

import json
from pathlib import Path
from typing import Any

from kneekit.bundling.kaggle import DATASET_METADATA, KERNEL_METADATA
from kneekit.bundling.wheels import WheelPlan, as_requirement
from kneekit.errors import OutputError
from kneekit.files.atomic import write_text
from kneekit.files.checksums import sha256_of, short_hash
from kneekit.files.ledger import files_at
from kneekit.version import __version__

BUNDLE_FORMAT = 1
CONTENTS, NOTEBOOK, PACKAGE, WHEELS = "kneekit-bundle.json", "score.ipynb", "package", "wheels"
EDITABLE = (DATASET_METADATA, KERNEL_METADATA, NOTEBOOK)
"""The files that a user may edit. The notebook does not check them."""


def write_contents(folder: Path, plan: WheelPlan, own_wheel: Path) -> None:
    """The rest of the bundle must be in ``folder`` already."""
    contents = {
        "format": BUNDLE_FORMAT,
        "kneekit": __version__,
        "wheel": f"{WHEELS}/{own_wheel.name}",
        "pythons": plan.pythons,
        "needed": plan.needed,
        "added": list(dict.fromkeys(map(as_requirement, plan.added))),
        "sha256": {name: sha256_of(folder / name) for name in carried_files(folder)},
        "editable_sha256": {name: sha256_of(folder / name) for name in EDITABLE},
    }
    write_text(folder / CONTENTS, json.dumps({**contents, "seal": seal_of(contents)}, indent=1) + "\n")


def read_contents(folder: Path) -> dict[str, Any]:
    """Those of release 0.1.0 have no ``editable_sha256`` and no ``seal``."""
    try:
        contents = json.loads((folder / CONTENTS).read_bytes())
        return {**contents, "sha256": dict(contents["sha256"])}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise OutputError(f"{folder / CONTENTS}: cannot be read. Remove the bundle, or choose a new folder.") from error


def seal_of(contents: dict[str, Any]) -> str:
    """A digest of every key but ``seal``, by which an edit is recognised."""
    return short_hash(json.dumps({key: value for key, value in contents.items() if key != "seal"}, sort_keys=True))


def carried_files(folder: Path) -> list[str]:
    """The names of the files in the bundle's two folders."""
    return [file.relative_to(folder).as_posix() for name in (PACKAGE, WHEELS) for file in files_at(folder / name)]
