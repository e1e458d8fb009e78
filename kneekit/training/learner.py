"""Everything that changes during training, and the step that changes it. A step never waits for the device."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from kneekit.errors import TrainingError
from kneekit.models.augmentations import augmented
from kneekit.models.bag import Bag
from kneekit.models.devices import autocast, compute_dtype
from kneekit.models.heads import Output
from kneekit.models.network import KneeModel
from kneekit.models.parts import augmentations_for
from kneekit.training.averaging import EpochAverage, RunningAverage
from kneekit.training.batches import Batch
from kneekit.training.distributed import DistributedGroup
from kneekit.training.objectives import Objective
from kneekit.training.rates import parameter_groups, rate_factor
from kneekit.training.targets import Targets

EMA_RAMP_STEPS = 10  # the decay starts low, or a short run's average would be mostly the random start


def _answer(model: KneeModel, bag: Bag, features: Tensor | None, dtype: torch.dtype) -> Output:
    if features is not None:
        return model.decide(features.to(model.device, non_blocking=True), bag)
    with autocast(model.device, dtype):
        output: Output = model(bag)
    return output


class _Trainable(nn.Module):
    """The model and its objective as one module, so that DDP and the checkpoint see the parameters of both."""

    def __init__(self, model: KneeModel, objective: Objective, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.objective, self.dtype = model, objective, dtype

    def forward(self, bag: Bag, features: Tensor | None, targets: Targets, progress: float) -> Tensor:
        output = _answer(self.model, bag, features, self.dtype)
        losses: Tensor = self.objective(output, targets, progress)
        return losses.sum()


class Learner:
    def __init__(
        self,
        model: KneeModel,
        objective: Objective,
        group: DistributedGroup,
        steps: int,
        *,
        frozen: bool = False,
        all_blocks: bool = False,
    ) -> None:
        """With ``frozen``, no tensor of the encoder changes, and none is part of the state.

        With ``all_blocks``, the whole encoder learns, whatever ``model.trained_blocks`` says.
        """
        recipe, device = model.recipe, group.device
        self.settings, self.group, self.steps, self.step = recipe.train, group, steps, 0
        self.model, self.objective = model.place(device), objective.to(device)
        self.augmentations = augmentations_for(recipe)
        self.dtype = compute_dtype(device, self.settings.precision)
        self._frozen = frozen
        blocks = 0 if frozen else recipe.model.trained_blocks
        if blocks != "all" and not all_blocks:
            model.encoder.train_only_last(blocks)
        if self.settings.freeze_batch_norm:
            model.encoder.freeze_statistics()
        self.average = copy.deepcopy(model).requires_grad_(False) if self.settings.ema else None
        self._epoch_average = EpochAverage(model) if self.settings.average_epochs > 1 else None
        if self.settings.recompute:
            model.encoder.recompute_activations()
        if self.settings.compile:
            model.encoder.compile_blocks()
        self.optimiser = torch.optim.AdamW(parameter_groups(model, objective), fused=True)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self._trainable = _Trainable(model, objective, self.dtype)
        self._shared = DistributedDataParallel(self._trainable, find_unused_parameters=True) if group.size > 1 else None
        self._learning = [parameter for each in self.optimiser.param_groups for parameter in each["params"]]
        # Walking a network's modules costs the host more than a step of some costs a GPU, so it is done once.
        self._trainable.train()
        self._recounted = model.encoder.moving_statistics() if self.settings.recompute else []
        self._running_average = RunningAverage(self.average, model) if self.average else None

    @property
    def scored_model(self) -> KneeModel:
        """The model that is validated and kept: the mean of the last epochs, or the running average, or itself."""
        return self._epoch_average.model if self._epoch_average else self.average or self.model

    def begin_epoch(self) -> None:
        self._trainable.train()

    def is_finite(self) -> bool:
        """Whether all that learns is. This waits for the device."""
        return bool(torch.stack([parameter.isfinite().all() for parameter in self._learning]).all())

    def end_epoch(self, epoch: int, batches: Iterable[Batch], *, is_scored: bool) -> None:
        """With ``is_scored``, bring :attr:`scored_model` up to date, for which it may need some training batches."""
        if self._epoch_average is None:
            return
        source = self.average or self.model
        self._epoch_average.remember(epoch, source)
        if is_scored:
            self._epoch_average.settle(source, batches, self._run)

    def _run(self, model: KneeModel, batch: Batch) -> None:
        _answer(model, self._shown(batch), batch.features, self.dtype)

    def _shown(self, batch: Batch) -> Bag:
        bag = batch.bag.to(self.group.device)
        return bag.with_images(augmented(bag.images, self.augmentations, batch.draws))

    def learn(self, batch: Batch) -> Tensor:
        """One forward and backward pass, and an update if the batch ends a step. Returns its share of the loss."""
        device, bag = self.group.device, self._shown(batch)
        forward = self._shared or self._trainable
        with self._shared.no_sync() if self._shared and not batch.ends_step else nullcontext():
            loss: Tensor = forward(bag, batch.features, batch.targets.to(device), self.step / self.steps) * batch.share
            with _held(self._recounted):  # recomputing activations would count each batch twice
                self.scaler.scale(loss).backward()
        if batch.ends_step:
            self._update()
        return loss.detach()

    def _update(self) -> None:
        factor = rate_factor(self.settings, self.step, self.steps)
        for each in self.optimiser.param_groups:
            each["lr"] = each["full_rate"] * factor
        if self.settings.clip_norm:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self._learning, self.settings.clip_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        self.step += 1
        if self._running_average is not None:
            self._running_average.update(min(self.settings.ema, self.step / (self.step + EMA_RAMP_STEPS)))

    def state_of(self, model: KneeModel) -> dict[str, Tensor]:
        """Of the model or of one of its averages."""
        return model.head.state_dict(prefix="head.") if self._frozen else model.state_dict()

    def load_into(self, model: KneeModel, state: dict[str, Tensor]) -> None:
        """The reverse of :meth:`state_of`."""
        if self._frozen:
            model.head.load_state_dict(under("head", state))
        else:
            model.load_state_dict(state)

    def tensors(self) -> dict[str, Tensor]:
        """The whole state, flat, for a checkpoint."""
        state = {f"learning.model.{name}": tensor for name, tensor in self.state_of(self.model).items()}
        state |= {f"learning.objective.{name}": tensor for name, tensor in self.objective.state_dict().items()}
        if self.average is not None:
            state |= {f"average.{name}": tensor for name, tensor in self.state_of(self.average).items()}
        if self._epoch_average is not None:
            state |= {f"epochs.{name}": tensor for name, tensor in self._epoch_average.tensors().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{index}.{name}": tensor for name, tensor in moments.items()}
        state |= {f"scaler.{k}": torch.tensor(v, dtype=torch.float64) for k, v in self.scaler.state_dict().items()}
        return state | {"step": torch.tensor(self.step)}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.load_into(self.model, under("learning.model", tensors))
        self.objective.load_state_dict(under("learning.objective", tensors))
        if self.average is not None:
            self.load_into(self.average, under("average", tensors))
        if self._epoch_average is not None:
            self._epoch_average.restore(under("epochs", tensors))
        moments = {index: under(f"optimiser.{index}", tensors) for index in range(len(self._learning))}
        self._check_same_layers(moments, tensors)
        for parameter, own in zip(self._learning, moments.values(), strict=True):
            # The fused optimiser walks memory in order, so a moment must have its parameter's layout.
            own |= {k: torch.empty_like(parameter).copy_(v) for k, v in own.items() if k != "step"}
        state = {index: own for index, own in moments.items() if own}
        self.optimiser.load_state_dict({"state": state, "param_groups": self.optimiser.state_dict()["param_groups"]})
        if (scaler := {k: v.item() for k, v in under("scaler", tensors).items()}) and self.scaler.is_enabled():
            self.scaler.load_state_dict(scaler | {k: int(scaler[k]) for k in ("growth_interval", "_growth_tracker")})
        self.step = int(tensors["step"])

    def _check_same_layers(self, moments: dict[int, dict[str, Tensor]], tensors: dict[str, Tensor]) -> None:
        fits = (own["exp_avg"].shape == self._learning[index].shape for index, own in moments.items() if own)
        if not all(fits) or len(under("optimiser", tensors)) != sum(map(len, moments.values())):
            raise TrainingError(
                "The unfinished run trained other layers of the encoder than model.trained_blocks selects. "
                "Pass --restart to train from the start."
            )


@contextmanager
def _held(tensors: list[Tensor]) -> Iterator[None]:
    """Undo what the block does to these."""
    before = [tensor.clone() for tensor in tensors]
    yield
    if tensors:
        torch._foreach_copy_(tensors, before)


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with ``prefix`` and a dot, without that."""
    return {name[len(prefix) + 1 :]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}.")}
