"""A trial of a recipe's model with random weights, so that what cannot work is refused before any download."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from kneekit.errors import ModelError
from kneekit.models.augmentations import augmented
from kneekit.models.encoders import Encoder, multiple_advice
from kneekit.models.encoders.timm_models import TimmEncoder
from kneekit.models.head_trial import check_head, unrepeatable, unsaved_state
from kneekit.models.network import KneeModel
from kneekit.models.parts import augmentations_for, encoder_part
from kneekit.models.registry import located, one_line
from kneekit.recipe import Recipe

_TOLERANCE = 1e-4  # well above rounding in fp32


@torch.no_grad()
def check_model(recipe: Recipe, findings: Sequence[str]) -> None:
    """Build the model and try each part. The caller's random numbers are left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # so that the verdict is the same every time
        model = KneeModel(recipe, findings).eval()
        shape = _check_encoder(model.encoder)
        _check_encoders_weights_are_whole(model)
        if recipe.train.recompute:
            model.encoder.recompute_activations()
        check_head(model, shape)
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
            problem = one_line(error) if type(encoder) is TimmEncoder else located(error, type(encoder))
            raise ModelError(
                f"{spec.name}: cannot take images of {spec.size} px ({problem}). {encoder.size_advice()}"
            ) from error
    cells = ("rows", "columns") if encoder.gives_cells else ()
    if len(shape) != 2 + len(cells) or (shape[0], shape[-1]) != (1, encoder.features):
        declared = ", ".join(["1", *cells, str(encoder.features)])
        raise ModelError(f"{spec.name}: gives {shape} for one image, where it declares ({declared}).")
    return shape[1:]


def _check_encoders_weights_are_whole(model: KneeModel) -> None:
    """An encoder that is built anew and given the weights must give the same features. timm's need no second build."""
    part, encoder = encoder_part(model.recipe), model.encoder
    if part.cls is TimmEncoder:
        return
    twin, spec = KneeModel(model.recipe, model.findings).encoder.eval(), encoder.spec
    twin.load_state_dict(encoder.state_dict())
    image = torch.randint(256, (1, spec.channels, spec.size, spec.size), dtype=torch.uint8)
    features = encoder(image)
    if torch.allclose(twin(image), features, _TOLERANCE, _TOLERANCE, equal_nan=True):
        return
    if torch.allclose(encoder(image), features, _TOLERANCE, _TOLERANCE, equal_nan=True):
        raise unsaved_state(part, encoder, twin)
    raise unrepeatable(part)


def _check_augmentations(recipe: Recipe) -> None:
    images = torch.zeros(2, recipe.model.window, recipe.image.size, recipe.image.size, dtype=torch.uint8)
    for augmentation in augmentations_for(recipe):
        name = type(augmentation).__name__
        try:
            draws = torch.tensor(augmentation.draw(2, np.random.default_rng(0)), dtype=torch.float32)
            shape = augmented(images, [augmentation], [draws]).shape
        except Exception as error:  # a plug-in can raise anything
            raise ModelError(
                f"The augmentation {name} fails on a trial batch ({located(error, type(augmentation))}). Fix its code, "
                "or check its options in the recipe."
            ) from error
        if shape != images.shape:
            raise ModelError(
                f"The augmentation {name} changes the images' shape. Make it return the shape that it is given."
            )
