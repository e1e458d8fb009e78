"""The folder that a corpus is written to: what in it is ours to replace, and replacing it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kneekit.errors import OutputError
from kneekit.files.checksums import sha256_of
from kneekit.files.ledger import files_at, read_ledger, unrecorded, write_ledger
from kneekit.files.outputs import check_output, check_own_folder, free_bytes
from kneekit.files.staging import staging_folder
from kneekit.synth.answers import MANIFEST
from kneekit.synth.corpus import PLACE_TABLES, SPLITS, folder_name, tables_of
from kneekit.synth.older_corpus import entries_from_manifest
from kneekit.synth.settings import CorpusSettings

LEDGER = ".kneekit-synth"
"""Lists the studies' folders, an entry for each of their files, and the tables' SHA-256."""
LISTS_FILES = "lists-every-file"
"""In the ledger, unless release 0.1.0 wrote it."""
SMALL_STUDY_MB = {"bold": 1, "focal": 2, "hard": 4}  # a typical study on disk, rounded up
REAL_STUDY_MB = 80


def check_root(root: Path, settings: CorpusSettings) -> None:
    """Refuse a folder that is not ours, or a corpus that cannot fit, before anything is touched."""
    check_output(root, [], folder=True)
    check_own_folder(root, [LEDGER], "synthetic corpus")
    studies, size = settings.total, settings.style.size
    study_mb = REAL_STUDY_MB if size == "real" else SMALL_STUDY_MB[settings.style.lesions]
    needed_mb, free_mb = studies * study_mb, free_bytes(root) // 10**6
    if needed_mb > free_mb:
        raise OutputError(
            f"{root}: {studies} {size} studies need about {needed_mb:,} MB, and {free_mb:,} MB are free. "
            "Ask for fewer, or choose another disk."
        )


@contextmanager
def replacing_corpus(root: Path, settings: CorpusSettings) -> Iterator[tuple[Path, Callable[[set[str]], None]]]:
    """A folder to write a whole corpus into, and a function that takes the ledger entries of its studies' files.

    The corpus takes the place of the one in ``root`` if the block ends well.
    Anything of the user's that it would replace is refused, both before the block and after it.
    """
    with staging_folder(root) as staging:
        started_ns = staging.stat().st_ctime_ns
        old, new = read_ledger(root / LEDGER), set(map(folder_name, settings.keys))
        tables = tables_of(settings.style)
        _check_tables(root, tables, old)
        if LISTS_FILES not in old:
            old |= {LISTS_FILES, *entries_from_manifest(root)}
        _check_studies(root, old, new)
        write_ledger(root / LEDGER, old)
        # Without this, a reader would take `root` for a plain tree, and find half-made studies in the staging folder.
        (root / f"{SPLITS[0]}_series").mkdir(exist_ok=True)
        yield staging, new.update
        _check_tables(root, tables, old)
        _check_studies(root, old, new, changed_since_ns=started_ns)
        checksums = (sha256_of(staging / name) for name in (*tables, MANIFEST))
        _move_in(staging, root, tables, old, {LISTS_FILES, *new, *checksums})


def _is_our_table(path: Path, ledger: set[str]) -> bool:
    return not path.is_symlink() and path.is_file() and sha256_of(path) in ledger


def _check_tables(root: Path, tables: Sequence[str], ledger: set[str]) -> None:
    for name in (*tables, MANIFEST):
        for path in files_at(root / name):
            if not _is_our_table(path, ledger):
                raise _would_be_lost(path)


def _check_studies(root: Path, old: set[str], new: set[str], changed_since_ns: int = 0) -> None:
    """A file that the user has deleted is no loss, so only those that are there are looked at."""
    for name in _replaced_studies(root, old, new):
        files = (file for file in files_at(root / name) if file.lstat().st_ctime_ns >= changed_since_ns)
        for path in unrecorded(files, root, old):
            if not _links_to_its_folder(path):  # a quirk writes such a link, and it holds nothing
                raise _would_be_lost(path)


def _links_to_its_folder(path: Path) -> bool:
    return path.is_symlink() and path.readlink() == Path()


def _would_be_lost(path: Path) -> OutputError:
    return OutputError(
        f"{path}: is not as `kneekit synth` wrote it, and would be lost. Move it away, or choose a new folder."
    )


def _move_in(staging: Path, root: Path, tables: Sequence[str], old: set[str], new: set[str]) -> None:
    """Studies move whole, and are there only while their own tables are, so a reader counts any that a kill loses."""
    studies = _studies(staging)
    write_ledger(root / LEDGER, old | new)
    (root / MANIFEST).unlink(missing_ok=True)
    for number, name in enumerate(_replaced_studies(root, old, new)):
        (root / name).rename(staging / f"old-{number}")
    for name in PLACE_TABLES:  # the new corpus may have none, and the old ones would describe other knees
        if _is_our_table(root / name, old):
            (root / name).unlink()
    for name in tables:
        (staging / name).replace(root / name)
    for name in studies:
        (root / name).parent.mkdir(exist_ok=True)
        (staging / name).rename(root / name)
    (staging / MANIFEST).replace(root / MANIFEST)
    write_ledger(root / LEDGER, new)


def _replaced_studies(root: Path, old: set[str], new: set[str]) -> list[str]:
    return [name for name in _studies(root) if name in old or name in new]


def _studies(folder: Path) -> list[str]:
    return [f"{split}_series/{path.name}" for split in SPLITS for path in folder.glob(f"{split}_series/*")]
