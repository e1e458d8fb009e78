"""The methods paragraph of a report. It says only what the table's sidecar and the evaluation know."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from kneekit.errors import count_of
from kneekit.findings import BLANK_SCORE
from kneekit.recipe import Recipe
from kneekit.scoring.evaluation import OperatingPoints
from kneekit.scoring.performance import ScoredStudies
from kneekit.tables.sidecar import Sidecar
from kneekit.version import __version__
from kneekit.vocabulary import LabelOrigin

SOLVED_HEADS = {"linear": "ridge regression on the encoder's features, averaged in regions of each series"}
"""How each built-in head that has a ``solve`` method is fitted. The heads themselves cannot be asked without torch."""
_LABELS_FROM = {
    LabelOrigin.RULES: "kneekit's rules, applied to the radiology reports",
    LabelOrigin.LANGUAGE_MODEL: "a language model that read the radiology reports",
    LabelOrigin.VISION_MODEL: "a language model that was shown the images and any reports",
    LabelOrigin.EXTRACTOR: "the user's own program, applied to the radiology reports",
    LabelOrigin.PREDICTIONS: "an image model's predictions",
    LabelOrigin.COMBINED: "a combination of several tables of labels or predictions",
    LabelOrigin.SIMULATED: "a simulation of noisy labels",
    LabelOrigin.TABLE: "a table that the user supplied",
    LabelOrigin.CORRECTIONS: "corrections that were entered for single labels",
}


def methods_paragraph(
    sidecar: Sidecar | None, truth: Sidecar | None, studies: ScoredStudies, points: OperatingPoints, *, against: str
) -> str:
    """``against`` describes the table that the scores were compared with, if any."""
    sentences = [*(_about_the_model(sidecar) if sidecar else ()), *_about_the_studies(sidecar, truth, studies)]
    has_brier = bool(studies.probabilities.notna().any(axis=None))
    sentences += [
        f"For each finding, kneekit {__version__} gave the area under the ROC curve (AUC)"
        + (", average precision and the Brier score." if has_brier else " and average precision."),
        "The macro AUC is the mean over the findings that have both classes.",
        *(["A study was called positive if its score was above the threshold."] if points.origins else []),
        points.in_words,
        "The 95% intervals treat the patient as the independent unit. Those of proportions are Clopper and Pearson's, "
        "with an effective sample size after Korn and Graubard. The others are quantiles of a beta distribution with "
        "the figure's variance between patients (for the AUC, after DeLong and Obuchowski), widened for small counts.",
    ]
    if against:
        sentences.append(
            f"AUCs were compared with those of {against} on the same studies, by a two-sided score test with DeLong "
            "and Obuchowski's variance, corrected for skew and small counts, and with Holm's correction over the "
            "findings."
        )
    return " ".join(sentences)


def with_its_model(name: str, sidecar: Sidecar | None) -> str:
    """A table's name, and in brackets what made it, if its sidecar says."""
    if sidecar is None:
        return name
    recipes = _recipes(sidecar)
    if not recipes:
        return f"{name} (made by kneekit's command '{sidecar.made_by}')"
    kinds = dict.fromkeys(f"the encoder {own.model.encoder} and the head '{own.model.head}'" for own in recipes)
    return f"{name} ({count_of(len(recipes), 'network')} with {', or '.join(kinds)})"


def _recipes(sidecar: Sidecar) -> list[Recipe]:
    """One for each member. ``predict`` records a checksum beside each, and ``train`` the recipe alone."""
    members, recipes = sidecar.settings.get("members"), []
    for member in members.values() if isinstance(members, dict) else ():
        with suppress(ValidationError):  # a later release's, of which nothing is then said
            recipes.append(Recipe.model_validate(member.get("recipe", member) if isinstance(member, dict) else {}))
    return recipes


def _about_the_model(sidecar: Sidecar) -> Iterator[str]:
    recipes = _recipes(sidecar)
    if not recipes:
        yield f"The scores were made by the command '{sidecar.made_by}' of kneekit {sidecar.kneekit}."
        return
    yield from dict.fromkeys(_about_the_series(recipe, sidecar) for recipe in recipes)
    yield from dict.fromkeys(_about_the_pixels(recipe) for recipe in recipes)
    yield from dict.fromkeys(_about_the_network(recipe) for recipe in recipes)
    networks = count_of(len(recipes), "network")
    if sidecar.made_by == "train":
        yield (
            f"The scores are the out-of-fold predictions of {networks}: each study was scored only by those that had "
            "not been trained on it."
        )
        if any(recipe.train.choose_epoch != "last" for recipe in recipes):
            yield "Each network's epoch was chosen on the studies that it scored."
    elif len(recipes) > 1:
        yield f"The scores are the mean of the {sidecar.values} of {networks}."
    if sidecar.trained_on:
        yield f"In all, {len(sidecar.trained_on)} studies were used for training."
    origins = sidecar.settings.get("label_origins")
    if isinstance(origins, list) and origins and set(map(str, origins)) <= _LABELS_FROM.keys():
        sources = (words for origin, words in _LABELS_FROM.items() if origin in origins)
        yield f"The training labels came from {', and from '.join(sources)}."
    if sidecar.calibration:
        yield (
            f"For {count_of(len(sidecar.calibration), 'finding')}, the probabilities were calibrated on held-out "
            "predictions by Platt scaling, with a prior centred on no change."
        )


def _about_the_series(recipe: Recipe, sidecar: Sidecar) -> str:
    """A recipe has a slot for each kind of series that it can use. The training studies may have filled fewer."""
    filled = sidecar.settings.get("training_slots")
    slots = [slot for slot in recipe.image.slots if not isinstance(filled, list) or slot.name in filled]
    planes = ", ".join(dict.fromkeys(str(slot.plane).lower() for slot in slots))
    if isinstance(filled, list):
        return f"Training used up to {len(slots)} series of each study ({planes})."
    return f"The settings allowed up to {len(slots)} series of each study ({planes}), where it had them."


def _about_the_pixels(recipe: Recipe) -> str:
    image = recipe.image
    low, high = image.percentiles
    return (
        f"Each series was cropped to {image.crop_mm:g} mm around the centre of the {image.centre} and "
        f"resampled to {'up to ' * (image.keep == 'all')}{image.slices} slices "
        f"of {image.size} by {image.size} pixels, with intensities scaled between the percentiles {low:g} and "
        f"{high:g}, and right knees mirrored."
        + (f" Close-ups of parts of the joint ({len(image.close_ups)}) were added." if image.close_ups else "")
    )


def _about_the_network(recipe: Recipe) -> str:
    model, train = recipe.model, recipe.train
    if recipe.has_frozen_encoder:
        encoder = "The encoder was frozen, so only the head learned."
    else:
        blocks = model.trained_blocks
        part = "The whole encoder" if blocks == "all" else f"The last {blocks} of its blocks"
        rate = f"{'up to ' * (train.layer_decay != 1)}{train.encoder_rate:g}"
        encoder = f"{part} learned, at a rate of {rate}."
    solved = f"first fitted by {SOLVED_HEADS[model.head]}, and then " if model.head in SOLVED_HEADS else ""
    return (
        f"The network had the encoder {model.encoder}, which read windows of {count_of(model.window, 'slice')}. "
        f"{encoder} The head '{model.head}' was {solved}trained for {count_of(train.epochs, 'epoch')} in batches of "
        f"{train.batch_size * train.accumulate} studies on each device, at a learning rate of {train.head_rate:g}."
    )


def _about_the_studies(sidecar: Sidecar | None, truth: Sidecar | None, studies: ScoredStudies) -> Iterator[str]:
    count, patients = len(studies.scores), studies.patient.nunique()
    whose = f" of {count_of(patients, 'patient')}" if patients < count else ", no two known to be of one patient"
    yield f"The scores were evaluated on {count_of(count, 'study', 'studies')}{whose}."
    locked = int(studies.scores.index.isin(sidecar.test_set if sidecar else []).sum())
    if locked:
        yield f"{'All' if locked == count else locked} of these were in a test set that was locked before training."
    if truth is not None and truth.values:
        yield f"The reference labels were themselves made by kneekit's command '{truth.made_by}'."
    failed = int(studies.scores.index.isin(sidecar.unscored if sidecar else []).sum())
    if failed:
        yield f"Studies that got no scores ({failed}) were counted as {BLANK_SCORE}, and not called positive."
