"""Where the labels that a run learns from came from, for the methods of a report."""

from collections.abc import Sequence

from kneekit.tables.labels import LabelTable
from kneekit.training.targets import Targets
from kneekit.vocabulary import LabelOrigin

# By what `LabelTable.decided_by` calls a score's maker.
_ORIGINS = {
    "lexicon": LabelOrigin.RULES,
    "llm": LabelOrigin.LANGUAGE_MODEL,
    "vision": LabelOrigin.VISION_MODEL,
    "extractor": LabelOrigin.EXTRACTOR,
    "edit": LabelOrigin.CORRECTIONS,
    "reviewer": LabelOrigin.CORRECTIONS,
    "predict": LabelOrigin.PREDICTIONS,
    "train": LabelOrigin.PREDICTIONS,
    "blend": LabelOrigin.COMBINED,
    "lab fuse": LabelOrigin.COMBINED,
    "lab simulate": LabelOrigin.SIMULATED,
}


def label_origins(uids: list[str], sources: Sequence[LabelTable], targets: Targets) -> frozenset[LabelOrigin]:
    """Of the labels that count: those with a weight, and whose place no annotation takes. No reviewer is named."""
    annotated = targets.annotation_weights.numpy() > 0
    origins = {LabelOrigin.TABLE} if annotated.any() else set()
    for place, source in enumerate(sources):
        counts = (targets.weights[:, place].numpy() > 0) & ~annotated
        makers = set(source.decided_by().reindex(uids).to_numpy()[counts])
        origins |= {_ORIGINS.get(maker.partition(":")[0], LabelOrigin.TABLE) for maker in makers}
    return frozenset(origins)
