"""A cache as a torch Dataset, for the user's own loop."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from kneekit.arguments import as_list
from kneekit.cache.store import Cache, open_cache
from kneekit.errors import DataError, TrainingError, some_ids
from kneekit.files.atomic import PathLike
from kneekit.models.augmentations import augmented
from kneekit.models.parts import sampler_for
from kneekit.models.sampling import SlotPixels, Window
from kneekit.models.study_batch import StudyBatch, bag_of_studies
from kneekit.notices import Code, Notice, shows_another_part
from kneekit.recipe import RecipeLike, load_recipe
from kneekit.tables.folds_file import read_folds
from kneekit.tables.labels import LabelsLike, as_tables
from kneekit.tables.parsing import TableLike
from kneekit.tables.reader import TableOptions, TableReader
from kneekit.training.job import check_cache
from kneekit.training.looks import RandomLooks, TrainingLook, stacked_draws
from kneekit.training.tables import read_training_tables
from kneekit.training.training_set import training_set


@dataclass(frozen=True)
class StudySample:
    """One study, as a :class:`StudyDataset` yields it."""

    uid: str
    pixels: SlotPixels
    """Its volumes by slot, ``(slices, size, size)`` bytes, as a left knee."""
    rows: list[list[Window]]
    look: TrainingLook | None
    """In training, what was drawn."""
    targets: Tensor | None
    weights: Tensor | None


class StudyDataset(Dataset[StudySample]):
    """The studies of a cache, for a ``DataLoader`` with ``collate_fn=dataset.collate``.

    Without labels, it yields the windows that ``predict`` reads. With labels, it yields what ``train`` learns from:
    windows and augmentation that are drawn anew each time a study is read, and labels that are screened as ``train``
    screens them. The draws depend on ``train.seed``, the study and its epoch, and not on the workers.

    Args:
        cache: One cache, or several with the same image settings.
        recipe: By default, the cache's. For a loaded model, pass ``model.recipe``.
        labels: A label table, or several: files or DataFrames.
        studies: A table of annotations and reports, as for ``train``.
        folds: A folds file, as for ``train``. Its test set is left out.
        only: The UIDs to keep.
        training: Whether to draw and augment. By default, it is whether there are labels.
        **table_options: How to read the tables, as for ``train``: ``findings``, ``id_column``, ``blank`` and so on.

    Attributes:
        uids: The studies, in the order of their UIDs.
        findings: The columns of a batch's ``targets`` and ``weights``.
        folds: With labels, each study's fold, as ``train`` makes them.
        notices: What was left out, and why.

    Example:
        >>> dataset = kneekit.StudyDataset("cache", labels="labels.csv")
        >>> for batch in DataLoader(dataset, batch_size=8, shuffle=True, collate_fn=dataset.collate, num_workers=4):
        ...     loss = F.binary_cross_entropy_with_logits(model(batch).logits, batch.targets, batch.weights)
    """

    def __init__(
        self,
        cache: PathLike | Sequence[PathLike] | Cache,
        recipe: RecipeLike | None = None,
        labels: LabelsLike | Sequence[LabelsLike] | None = None,
        *,
        studies: TableLike | None = None,
        folds: TableLike | None = None,
        only: Collection[str] | None = None,
        training: bool | None = None,
        **table_options: Unpack[TableOptions],
    ) -> None:
        self.cache = open_cache(cache)
        self.recipe = load_recipe(recipe or self.cache.recipe)
        check_cache(self.cache, self.recipe)
        self.findings: tuple[str, ...] = ()
        self.folds: dict[str, int] = {}
        self._labels: tuple[Tensor, Tensor] | None = None
        sources = as_tables(labels)
        if studies is not None and not sources:
            raise TrainingError("A dataset with studies= needs labels= too. `kneekit labels` reads them from reports.")
        if folds is not None and not sources:
            raise TrainingError("A dataset with folds= needs labels= too. To predict some studies, list them as only=.")
        usable = self._join_labels(sources, studies, folds, table_options) if sources else self._knees()
        self._row = {uid: row for row, uid in enumerate(usable)}
        self.uids = usable if only is None else self._chosen(only)
        self.training = bool(sources) if training is None else training
        self._looks = RandomLooks(self.recipe) if self.training else None
        self._sampler = sampler_for(self.recipe)
        # In shared memory, since a worker has only a copy of the dataset, and is often made anew for each epoch.
        self._next_epoch = torch.ones(len(self.uids), dtype=torch.int64).share_memory_()

    def _join_labels(
        self, sources: list[LabelsLike], studies: TableLike | None, folds: TableLike | None, options: TableOptions
    ) -> list[str]:
        reader = TableReader.for_tables([*sources, *as_tables(studies)], **options)
        own_folds = None if folds is None else read_folds(folds, options)
        data = training_set(self.cache, read_training_tables(reader, sources, studies), self.recipe.train, own_folds)
        self.findings, self.folds, self._labels = data.findings, data.fold, data.targets.merged()
        one_sided = "has no labels, or they are all alike, so it cannot be learned"
        unlearnable = data.targets.unlearnable(data.findings)
        self.notices = data.notices + [Notice(Code.UNLABELLED_FINDING, one_sided, name) for name in unlearnable]
        return data.uids

    def _knees(self) -> list[str]:
        others = {uid for uid in self.cache if shows_another_part(self.cache.facts(uid).notices)}
        self.notices = [
            Notice(Code.OTHER_BODY_PART, "shows another body part, and is left out", u) for u in sorted(others)
        ]
        return [uid for uid in self.cache if uid not in others]

    def _chosen(self, only: Collection[str]) -> list[str]:
        listed = sorted(set(as_list(only)))
        missing = [uid for uid in listed if uid not in self.cache]
        if missing:
            raise DataError(
                f"{self.cache.folders[0]}: lacks {len(missing)} of the listed studies: {some_ids(missing)}. Check the "
                "list."
            )
        return [uid for uid in listed if uid in self._row]

    def set_epoch(self, epoch: int) -> None:
        """Draw for this epoch next. Epochs count up from 1 by themselves, so only a resumed loop needs this."""
        self._next_epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.uids)

    def __getitem__(self, index: int) -> StudySample:
        uid = self.uids[index]
        # Copies, because a mapped file's array is read-only and would hold its file open.
        pixels = {slot: np.array(volume) for slot, volume in self.cache[uid].pixels.items()}
        look = None
        if self._looks is not None:
            look = self._looks.draw(uid, pixels, int(self._next_epoch[index]))
            self._next_epoch[index] += 1
        rows = [look.windows] if look else self._sampler.for_prediction(pixels, self.recipe.predict.groups)
        targets, weights = (None, None) if self._labels is None else (own[self._row[uid]] for own in self._labels)
        return StudySample(uid, pixels, rows, look, targets, weights)

    def collate(self, samples: Sequence[StudySample]) -> StudyBatch:
        """Join studies into a batch, and augment it."""
        bag, study = bag_of_studies([sample.rows for sample in samples])
        batch = StudyBatch([sample.uid for sample in samples], bag, study, self.recipe, self.cache.fingerprint)
        looks = [sample.look for sample in samples if sample.look]
        if len(looks) != (len(samples) if self.training else 0):
            raise DataError("These studies are from a dataset with another training=. Use that dataset's own collate.")
        if self._looks is None:
            batch = replace(batch, pixels=[sample.pixels for sample in samples])
        else:
            images = augmented(bag.images, self._looks.augmentations, stacked_draws(looks))
            batch = replace(batch, bag=bag.with_images(images))
        targets = [sample.targets for sample in samples if sample.targets is not None]
        weights = [sample.weights for sample in samples if sample.weights is not None]
        if not targets:
            return batch
        return replace(batch, findings=self.findings, targets=torch.stack(targets), weights=torch.stack(weights))
