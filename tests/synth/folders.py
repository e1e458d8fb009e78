"""Looking at a folder that a command writes."""

import hashlib
import shutil
from contextlib import contextmanager
from pathlib import Path


def digests(root):
    return {
        path.relative_to(root): hashlib.sha1(path.read_bytes()).digest() for path in root.rglob("*") if path.is_file()
    }


@contextmanager
def copied_before_each_rename(folder, copies, monkeypatch):
    """Gives the states that a kill could leave: a copy of ``folder`` from before each rename that a user would see."""
    states = []

    def is_visible(path):
        return path.is_relative_to(folder) and not path.relative_to(folder).parts[0].startswith(".")

    def copying(rename):
        def wrapped(source, target):
            if is_visible(source) or is_visible(Path(target)):
                states.append(shutil.copytree(folder, copies / str(len(states))))
            return rename(source, target)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        yield states
