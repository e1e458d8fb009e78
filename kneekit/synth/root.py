"""The folder that a corpus is written to: what in it is ours to replace, and replacing it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kneekit.errors import OutputError
from kneekit.files.atomic import write_text
from kneekit.files.checksums import sha256_of
from kneekit.files.outputs import check_output, check_own_folder, free_bytes
from kneekit.files.staging import staging_folder
from kneekit.synth.answers import MANIFEST
from kneekit.synth.corpus import SPLITS, TABLES
from kneekit.synth.plan import Size

MARKER = ".kneekit-synth"
"""Lists the studies' folders and the tables' checksums, so that a later run replaces those and nothing else."""
STUDY_MB = {"small": 1, "real": 80}  # a typical study on disk

_FILES = (*TABLES, MANIFEST)


def check_root(root: Path, studies: int, size: Size) -> None:
    """Refuse a folder that is not ours, or a corpus that cannot fit, before anything is touched."""
    check_output(root, [], folder=True)
    check_own_folder(root, [MARKER], "synthetic corpus")
    ours = _listed(root)
    for path in (root / name for name in _FILES):
        if path.exists() and not (path.is_file() and sha256_of(path) in ours):
            raise OutputError(
                f"{path}: is not as `kneekit synth` wrote it, and would be lost. Move it away, or choose a new folder."
            )
    needed_mb, free_mb = studies * STUDY_MB[size], free_bytes(root) // 10**6
    if needed_mb > free_mb:
        raise OutputError(
            f"{root}: {studies} {size} studies need about {needed_mb:,} MB, and {free_mb:,} MB are free. "
            "Ask for fewer, or choose another disk."
        )


@contextmanager
def replacing_corpus(root: Path) -> Iterator[Path]:
    """A folder to write a whole corpus into. It takes the place of the one in ``root`` if the block ends well."""
    with staging_folder(root) as staging:
        _write_marker(root, _listed(root))
        # Without this, a reader would take `root` for a plain tree, and find half-made studies in the staging folder.
        (root / f"{SPLITS[0]}_series").mkdir(exist_ok=True)
        yield staging
        _move_in(staging, root)


def _move_in(staging: Path, root: Path) -> None:
    """Studies move whole, and are there only while their own tables are, so a reader counts any that a kill loses."""
    old, studies = _listed(root), _studies(staging)
    new = {*studies, *(sha256_of(staging / name) for name in _FILES)}
    _write_marker(root, old | new)
    (root / MANIFEST).unlink(missing_ok=True)
    for number, name in enumerate(_studies(root)):
        if name in old or name in new:
            (root / name).rename(staging / f"old-{number}")
    for name in TABLES:
        (staging / name).replace(root / name)
    for name in studies:
        (root / name).parent.mkdir(exist_ok=True)
        (staging / name).rename(root / name)
    (staging / MANIFEST).replace(root / MANIFEST)
    _write_marker(root, new)


def _studies(folder: Path) -> list[str]:
    return [f"{split}_series/{path.name}" for split in SPLITS for path in folder.glob(f"{split}_series/*")]


def _listed(root: Path) -> set[str]:
    return set((root / MARKER).read_text(errors="replace").split()) if (root / MARKER).is_file() else set()


def _write_marker(root: Path, entries: Iterable[str]) -> None:
    write_text(root / MARKER, "".join(f"{entry}\n" for entry in sorted(entries)))
