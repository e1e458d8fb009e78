"""A frozen encoder's features, which are worked out once and kept in ``PACKAGE.runs/features/``.

There is a folder for each encoder, and in it a file for each study. Their names are digests of all that decides the
features, so a file is never stale: other weights or other pixels look for another name.
"""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from torch import Tensor

from kneekit.cache.memory import free_memory_bytes
from kneekit.cache.store import Cache
from kneekit.errors import size_of
from kneekit.files.atomic import PARTIAL_SUFFIX, write_bytes
from kneekit.models.bag import make_bag
from kneekit.models.devices import autocast, compute_dtype
from kneekit.models.network import KneeModel
from kneekit.models.parts import encoder_part
from kneekit.models.prediction import encode_in_passes, windows_a_pass
from kneekit.models.sampling import SlotPixels, Window
from kneekit.notices import Code, Notice
from kneekit.packages.members import tensors_to_bytes
from kneekit.progress import Progress
from kneekit.training.checkpoint import tensor_checksum
from kneekit.training.identity import digest_of
from kneekit.version import __version__

FEATURES_FOLDER = "features"
DISK_SHARE = 0.5  # of the free space; checkpoints and members must still fit


@torch.no_grad()
def encode_windows(model: KneeModel, windows: Sequence[Window]) -> Tensor:
    """What the encoder makes of these when it predicts, in fp32 and on the host."""
    images = make_bag([windows]).images.to(model.device)
    model.encoder.eval()
    dtype = compute_dtype(model.device, model.recipe.train.precision)
    with autocast(model.device, dtype):
        features = encode_in_passes(model, images, windows_a_pass(model))
    # The features' own type does not tell: under autocast, a last layer norm gives fp32 whatever came before it.
    if dtype != torch.float32 and not features.isfinite().all():
        features = encode_in_passes(model, images, windows_a_pass(model))
    return features.float().cpu().contiguous()


@dataclass(frozen=True)
class _StudyFile:
    path: Path
    rows: dict[tuple[int, int], int]
    """The row of each window in the file, by its slot and its first slice."""


class FeatureStore:
    """The features of every window that training or the holdout can show of some studies."""

    def __init__(self, folder: Path, cache: Cache, uids: Sequence[str], model: KneeModel) -> None:
        """``model`` is on its device. Nothing is read or written until :meth:`fill`."""
        self._cache, self._model = cache, model
        self._folder = folder / _encoder_key(model)
        self._files = {uid: self._file_of(uid) for uid in uids}
        self._held: dict[str, Tensor] = {}
        self.notices: list[Notice] = []

    def _file_of(self, uid: str) -> _StudyFile:
        entry, places = self._cache.entries[uid], [(window.slot, window.start) for window in self._windows(uid)]
        key = digest_of([entry.pixel_digest, entry.shapes, places])
        return _StudyFile(self._folder / f"{key}.safetensors", {place: row for row, place in enumerate(places)})

    def _windows(self, uid: str) -> list[Window]:
        return self._model.sampler.all_windows(self._cache[uid].pixels)

    def fill(self, memory_share: float, progress: Progress) -> bool:
        """Encode the studies that have no sound file yet. Returns False, and does nothing, if the disk lacks the room.

        The features are held in memory if they fit in ``memory_share`` of what is free, and else read at each use.
        """
        window_bytes = self._model.encoder.run_once().float().nbytes
        sizes = {file.path: len(file.rows) * window_bytes for file in self._files.values()}
        to_write = sum(size for path, size in sizes.items() if not path.exists())
        if to_write > DISK_SHARE * shutil.disk_usage(self._folder.parent.parent).free:
            detail = (
                f"the encoder's saved features would take {size_of(to_write)}, too much of the disk, so the encoder "
                "runs in every epoch"
            )
            self.notices.append(Notice(Code.FEATURES_NOT_REUSED, detail, FEATURES_FOLDER))
            return False
        holds = sum(sizes.values()) <= memory_share * free_memory_bytes()
        for done, uid in enumerate(self._in_turns(), 1):
            features = self._of_study(uid)
            if holds:
                self._held[uid] = features
            progress("Encoding", done, len(self._files))
        return True

    def _in_turns(self) -> Iterator[str]:
        """Each study, while this process alone works on the files whose names begin like its own.

        Those that another process has locked come last. So folds that train side by side share the work.
        """
        by_letter: dict[str, list[str]] = {}
        for uid, file in self._files.items():
            by_letter.setdefault(file.path.name[0], []).append(uid)
        for timeout in (0, -1):
            for letter in list(by_letter):
                try:
                    lock = FileLock(self._folder / ".locks" / letter).acquire(timeout)
                except Timeout:
                    continue
                with lock:
                    for left_by_a_kill in self._folder.glob(f".{letter}*{PARTIAL_SUFFIX}"):
                        left_by_a_kill.unlink(missing_ok=True)
                    yield from by_letter.pop(letter)

    def of_windows(self, uid: str, pixels: SlotPixels, windows: Sequence[Window]) -> Tensor:
        """``(windows, ...)``, on the host, for the windows that a sampler has chosen from a study's ``pixels``."""
        rows, recipe = self._files[uid].rows, self._model.recipe
        names, length = recipe.image.view_names, recipe.model.window
        if not all(
            (w.slot, w.start) in rows and w.length == length and w.volume is pixels[names[w.slot]] for w in windows
        ):
            return encode_windows(self._model, windows)  # a plug-in's sampler has made up windows of its own
        features = self._held[uid] if uid in self._held else self._of_study(uid)
        chosen = [rows[window.slot, window.start] for window in windows]
        return features if chosen == list(range(len(features))) else features[chosen]

    def _of_study(self, uid: str) -> Tensor:
        """A file's checksum covers its own and its folder's name, so one that was moved counts as damaged too."""
        path = self._files[uid].path
        name = f"{path.parent.name}/{path.name}"
        try:
            with safe_open(path, "pt") as file:
                features: Tensor = file.get_tensor("features").clone()
                if (file.metadata() or {}).get("xxh3") == tensor_checksum(name, {"features": features}):
                    return features
        except (OSError, SafetensorError):
            pass
        if path.exists():
            self.notices.append(
                Notice(Code.FEATURES_NOT_REUSED, "its saved features were damaged, and are computed again", uid)
            )
        tensors = {"features": encode_windows(self._model, self._windows(uid))}
        write_bytes(path, tensors_to_bytes(tensors, {"xxh3": tensor_checksum(name, tensors)}))
        return tensors["features"]


def _encoder_key(model: KneeModel) -> str:
    recipe, part = model.recipe, encoder_part(model.recipe)
    weights = dict(model.encoder.state_dict())  # with the normalisation
    code = [str(part), part.cls, __version__, version("timm")]
    settings = [recipe.model.encoder_options, recipe.model.window, model.encoder.gives_cells]
    return digest_of([weights, code, settings, compute_dtype(model.device, recipe.train.precision)])
