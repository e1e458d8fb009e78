"""A bundle's folder: what in it is ours to replace, and replacing it."""

import os
from collections.abc import Collection
from pathlib import Path

from kneekit.bundling.contents import CONTENTS, EDITABLE, PACKAGE, WHEELS, carried_files, read_contents, seal_of
from kneekit.errors import OutputError, some_of
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_own_folder, set_aside
from kneekit.notices import Code, Notice


def check_replaceable(folder: Path) -> None:
    """Refuse any folder but an empty one or a bundle, and a bundle with added or changed files in its two folders."""
    check_own_folder(folder, [CONTENTS], "bundle")
    if not (folder / CONTENTS).exists():
        return
    listed = read_contents(folder)["sha256"]
    changed = [name for name in carried_files(folder) if not _matches(folder / name, listed.get(name))]
    if changed:
        raise OutputError(
            f"{folder}: {some_of(changed)} was added or changed after the bundle was written, and would be lost. Move "
            "that away, or choose a new folder."
        )


def move_in(staging: Path, folder: Path, only_if_missing: Collection[str] = ()) -> list[Notice]:
    """Wherever a kill falls, the folder holds parts of one bundle only, and has its notebook only when it is whole.

    Any other file of the bundle that may have been edited is moved aside, with a notice. The files named in
    ``only_if_missing`` stay as they are if they are there.
    """
    check_replaceable(folder)  # again, since fetching wheels can take minutes
    contents = read_contents(folder) if (folder / CONTENTS).exists() else None
    notices = []
    written = contents.get("editable_sha256", {}) if contents else {}
    arriving = [name for name in EDITABLE if name not in only_if_missing or not (folder / name).exists()]
    for name in reversed(arriving):
        if _matches(folder / name, written.get(name)):
            (folder / name).replace(staging / f"old-{name}")
        elif os.path.lexists(folder / name):
            notices.append(_keep(folder / name))
    for name in (WHEELS, PACKAGE):
        if (folder / name).exists():
            (folder / name).replace(staging / f"old-{name}")
    if contents and contents.get("seal") != seal_of(contents):
        notices.append(_keep(folder / CONTENTS))
    for name in (CONTENTS, PACKAGE, WHEELS, *arriving):
        (staging / name).replace(folder / name)
    return notices


def _matches(file: Path, sha256: str | None) -> bool:
    return not file.is_symlink() and file.is_file() and sha256_of(file) == sha256


def _keep(file: Path) -> Notice:
    detail = "may have been edited, so it has been moved aside"
    return Notice(Code.SET_ASIDE, detail, file.name, private=f"to {set_aside(file)}")
