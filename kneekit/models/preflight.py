"""A trial of a recipe's model with random weights, so that what cannot work is refused before any download."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from kneekit.errors import ModelError
from kneekit.models.augmentations import augmented
from kneekit.models.bag import make_bag
from kneekit.models.encoders import Encoder, multiple_advice
from kneekit.models.network import KneeModel
from kneekit.models.parts import augmentations_for, head_part
from kneekit.models.registry import one_line
from kneekit.models.sampling import Window
from kneekit.recipe import Recipe

_PADDING_TOLERANCE = 1e-4  # well above rounding in fp32


@torch.no_grad()
def check_model(recipe: Recipe, findings: Sequence[str]) -> None:
    """Build the model and run each part once. The caller's random numbers are left alone."""
    with torch.random.fork_rng(devices=[]):
        model = KneeModel(recipe, findings).eval()
        shape = _check_encoder(model.encoder)
        if recipe.train.recompute:
            model.encoder.recompute_activations()
        _check_head(model, shape)
        _check_augmentations(recipe)


def _check_encoder(encoder: Encoder) -> tuple[int, ...]:
    """Returns the shape of one window's features."""
    spec = encoder.spec

    def refuse_dropped_edge(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
        patch = layer.kernel_size[-1]
        cuts_the_image = inputs[0].shape[1:] == (spec.channels, spec.size, spec.size) and layer.stride[-1] == patch
        if cuts_the_image and type(layer) is nn.Conv2d and layer.padding == (0, 0) and spec.size % patch:
            raise ModelError(
                f"{spec.name}: cuts images into patches of {patch} px, and would drop the edge of {spec.size} px. "
                + multiple_advice(spec.size, patch)
            )

    with ExitStack() as hooks:
        for layer in encoder.modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(refuse_dropped_edge))
        try:
            shape = tuple(encoder.run_once().shape)
        except ModelError:
            raise
        except Exception as error:  # timm asserts, torch raises RuntimeError, and a plug-in raises anything
            raise ModelError(
                f"{spec.name}: cannot take images of {spec.size} px ({one_line(error)}). {encoder.size_advice()}"
            ) from error
    cells = ("rows", "columns") if encoder.gives_cells else ()
    if len(shape) != 2 + len(cells) or (shape[0], shape[-1]) != (1, encoder.features):
        declared = ", ".join(["1", *cells, str(encoder.features)])
        raise ModelError(f"{spec.name}: gives {shape} for one image, where it declares ({declared}).")
    return shape[1:]


def _check_head(model: KneeModel, shape: tuple[int, ...]) -> None:
    """A study must get the same answer alone, and padded to the width of a larger one."""
    part, findings = head_part(model.recipe), len(model.findings)
    window = Window(0, np.zeros((1, 1, 1), np.uint8), 0, 1)
    features = torch.randn(3, *shape)
    try:
        together = model.decide(features, make_bag([[window], [window, window]]))
        alone = model.decide(features[:1], make_bag([[window]]))
        shapes = [tuple(together.logits.shape), tuple(together.attention.shape), tuple(together.context.shape[:-1])]
    except Exception as error:  # a plug-in can raise anything
        raise ModelError(
            f"{part} fails on a trial batch ({one_line(error)}). Fix its code, or check its options in the recipe."
        ) from error
    cells_fit = together.cells is None or together.cells.shape == (2, findings, 2, *shape[:-1])
    if shapes != [(2, findings), (2, findings, 2), (2, findings)] or not cells_fit:
        raise ModelError(f"{part} does not give the shapes that kneekit.Output describes. Make it return those.")
    if not torch.allclose(together.logits[0], alone.logits[0], _PADDING_TOLERANCE, _PADDING_TOLERANCE):
        raise ModelError(f"{part} lets a study's answer depend on the rest of its batch. Mask with bag.present.")


def _check_augmentations(recipe: Recipe) -> None:
    images = torch.zeros(2, recipe.model.window, recipe.image.size, recipe.image.size, dtype=torch.uint8)
    for augmentation in augmentations_for(recipe):
        name = type(augmentation).__name__
        try:
            draws = torch.tensor(augmentation.draw(2, np.random.default_rng(0)), dtype=torch.float32)
            shape = augmented(images, [augmentation], [draws]).shape
        except Exception as error:  # a plug-in can raise anything
            raise ModelError(
                f"The augmentation {name} fails on a trial batch ({one_line(error)}). Fix its code, or check its "
                "options in the recipe."
            ) from error
        if shape != images.shape:
            raise ModelError(
                f"The augmentation {name} changes the images' shape. Make it return the shape that it is given."
            )
