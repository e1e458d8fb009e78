"""What comes before a member's first epoch: notices, encoding with a frozen encoder, and solving the head."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from kneekit.models.bag import Bag
from kneekit.models.network import KneeModel
from kneekit.models.parts import augmentations_for
from kneekit.notices import Code, Notice
from kneekit.progress import Progress
from kneekit.training.batches import Batches
from kneekit.training.features import FeatureStore
from kneekit.training.objectives import Objective


def would_freeze_some_blocks(model: KneeModel) -> bool:
    """Whether ``model.trained_blocks`` lets a part of the encoder learn, and not all of it."""
    blocks = model.recipe.model.trained_blocks
    return blocks != "all" and not model.recipe.has_frozen_encoder and blocks < model.encoder.count_blocks()


def normalisation_notices(model: KneeModel) -> list[Notice]:
    """Pretrained weights expect the mean and the standard deviation that they were trained with."""
    assumed = model.encoder.assumed_normalisation() if model.has_pretrained_encoder else {}
    if not assumed:
        return []
    values = " and ".join(f"model.{name}={value:g}" for name, value in assumed.items())
    detail = f"starts from pretrained weights whose normalisation is not given, so training assumes {values}"
    return [Notice(Code.NORMALISATION_ASSUMED, detail, model.recipe.model.encoder)]


def random_encoder_notice(model: KneeModel, *, all_learn: bool) -> Notice:
    """For an encoder without pretrained weights, of which ``model.trained_blocks`` would freeze a part."""
    settings, blocks = model.recipe.model, model.encoder.count_blocks()
    outcome = (
        f"so all its {blocks} blocks learn, although model.trained_blocks is {settings.trained_blocks}"
        if all_learn
        else "and the unfinished run froze some of its blocks, which stay random; --restart trains them all"
    )
    return Notice(Code.RANDOM_ENCODER, f"is given no pretrained weights, {outcome}", settings.encoder)


def with_kept_features(
    batches: Batches, open_store: Callable[[KneeModel], FeatureStore], model: KneeModel, progress: Progress
) -> tuple[Batches, list[Notice]]:
    """The batches with a frozen encoder's features, unless pixels are augmented. The notices grow as those are read."""
    if augmentations_for(model.recipe):
        return batches, []
    store = open_store(model)
    has_room = store.fill(model.recipe.train.memory_share / batches.group.size, progress)
    return replace(batches, store=store if has_room else None), store.notices


def solve_head(model: KneeModel, batches: Batches, objective: Objective) -> None:
    """Let the head fit itself to the training studies, if it can do so without the epochs."""

    def encoded(row: int) -> tuple[Tensor, Bag]:
        study = batches.encoded(model, [batches.uids[row]])
        return study.features, study.bag

    model.head.solve(encoded, *objective.merged(batches.targets))


def setting_notices(model: KneeModel, batches: Batches) -> list[Notice]:
    """Where the run does less than its recipe asks."""
    settings, notices = model.recipe.model, []
    if settings.drop_path and (batches.store or not model.encoder.drops_paths):
        why = "is frozen and runs only once" if model.encoder.drops_paths else "has no residual branches to drop"
        detail = f"is not applied, as the encoder {settings.encoder} {why}"
        notices.append(Notice(Code.UNUSED_SETTING, detail, "model.drop_path"))
    most_studies = model.head.most_studies()
    if most_studies is not None and len(batches.uids) > most_studies:
        detail = (
            f"is solved for only {most_studies} of its {len(batches.uids)} studies; set another head to learn "
            "from them all"
        )
        notices.append(Notice(Code.PARTLY_SOLVED, detail, "model.head"))
    return notices
