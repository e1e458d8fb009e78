"""The parts that one recipe names."""

from collections.abc import Sequence

from kneekit.errors import ModelError, did_you_mean
from kneekit.models.augmentations import Augmentation
from kneekit.models.encoders.timm_models import TimmEncoder, is_timm_name, timm_names
from kneekit.models.registry import MissingPartError, ModelPart, find_part, part_names
from kneekit.models.sampling import WindowSampler
from kneekit.recipe import Recipe


def encoder_part(recipe: Recipe) -> ModelPart:
    """A name that no part has is looked up in timm."""
    name, known = recipe.model.encoder, part_names("encoder")
    if name in known:
        part = find_part("encoder", name)
        if part.plugin and is_timm_name(name):
            raise ModelError(f"{part} has the name of a timm model. Give it a name of its own.")
        return part
    if not is_timm_name(name):
        raise MissingPartError(
            f"model.encoder: '{name}' is not a timm model, and no installed plug-in has it."
            f"{did_you_mean(name.rpartition('/')[2], [*known, *timm_names()])}"
            + (" Name the architecture here, and a repository in model.weights." if "/" in name else "")
        )
    return ModelPart("encoder", name, TimmEncoder)


def head_part(recipe: Recipe) -> ModelPart:
    return find_part("head", recipe.model.head)


def prediction_parts(recipe: Recipe) -> list[ModelPart]:
    """Those without which a trained member cannot be loaded."""
    return [encoder_part(recipe), head_part(recipe)]


def augmentation_parts(recipe: Recipe) -> list[ModelPart]:
    return [find_part("augmentation", name) for name in recipe.augment.parts]


def sampler_for(recipe: Recipe) -> WindowSampler:
    sampler: type[WindowSampler] = head_part(recipe).cls.sampler  # type: ignore[attr-defined]
    return sampler(recipe)


def augmentations_for(recipe: Recipe) -> Sequence[Augmentation]:
    """Those that change any pixel, in the order in which they are applied."""
    settings = recipe.augment
    built = (part.build(settings, settings.options.get(part.name, {})) for part in augmentation_parts(recipe))
    return [augmentation for augmentation in built if augmentation.changes_pixels]
