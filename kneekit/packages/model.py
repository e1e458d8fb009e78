"""A package as one torch module, for the user's own loop."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kneekit.arguments import as_list
from kneekit.errors import ModelError, PackageError, some_of
from kneekit.files.atomic import PathLike
from kneekit.models.bag import Bag
from kneekit.models.network import KneeModel
from kneekit.models.prediction import encode_in_passes, windows_a_pass
from kneekit.models.study_batch import StudyBatch, bag_of_studies
from kneekit.packages.calibration import calibration_for
from kneekit.packages.manifest import Member, findings_of, read_members
from kneekit.packages.members import LoadedMember, load_member
from kneekit.recipe import Recipe, differences
from kneekit.scoring.calibration import LOG_ODDS_RANGE, UNCHANGED, Line
from kneekit.tables.cells import matching_name


class StudyOutput(NamedTuple):
    logits: Tensor
    """``(studies, findings)``. In evaluation mode, a finding that was not learned is NaN."""
    embeddings: Tensor
    """``(studies, features)``: the encoder's features, averaged over a study's windows. Members' lie side by side."""


class PackageModel(nn.Module):
    """What :func:`kneekit.load_model` returns. Call it with a batch of a :class:`kneekit.StudyDataset`."""

    learned: Tensor
    """``(members, findings)``: whether each has learned each. Set a cell once your own training has taught it."""

    calibration: Tensor
    """``(findings, 2)``: the slope and intercept that the logits get. They are 1 and 0 where there is no calibration.

    A call in training mode resets them, since a calibration holds only for the weights that it was fitted for.
    """

    def __init__(self, loaded: Sequence[LoadedMember], lines: Mapping[str, Line] | None = None) -> None:
        super().__init__()
        self.members = [each.member for each in loaded]
        self.networks = nn.ModuleList(each.model for each in loaded)
        self.findings, self.recipe = findings_of(self.members), self.members[0].recipe
        names = [[matching_name(finding, member.findings) for finding in self.findings] for member in self.members]
        pairs = list(zip(self.members, names, strict=True))
        self._columns = [[member.findings.index(name or "") for name in own] for member, own in pairs]
        self.register_buffer(
            "learned", torch.tensor([[n not in member.unlearned for n in own] for member, own in pairs])
        )
        own_lines = [(lines or {}).get(matching_name(name, lines or {}) or "", UNCHANGED) for name in self.findings]
        self.register_buffer("calibration", torch.tensor(own_lines))

    def forward(self, batch: StudyBatch) -> StudyOutput:
        """The sigmoid of the logits is the mean of the members' probabilities, after any calibration."""
        if batch.findings and batch.findings != self.findings:
            raise ModelError(
                f"The batch has labels for {some_of(batch.findings)}, and the model's outputs are "
                f"{some_of(self.findings)}. Make the dataset with findings=model.findings."
            )
        logits, embeddings = [], []
        for member, network, columns in zip(self.members, self.networks, self._columns, strict=True):
            assert isinstance(network, KneeModel)
            output = _member_output(network, *_bag_for(network, member, batch))
            logits.append(output.logits[:, columns])
            embeddings.append(output.embeddings)
        known = self.learned.any(0)
        # A finding that no member has learned still needs a logit in training, or it could never be learned.
        counts = (self.learned | ~known).T.expand(len(batch), -1, -1)
        combined = logits[0] if len(logits) == 1 else _logit_of_mean(torch.stack(logits, dim=-1), counts)
        if self.training:
            self.calibration.copy_(torch.tensor(UNCHANGED))
            return StudyOutput(combined, torch.cat(embeddings, dim=1))
        slope, intercept = self.calibration.T
        mapped = combined.where((slope == 1) & (intercept == 0), slope * combined.clamp(*LOG_ODDS_RANGE) + intercept)
        return StudyOutput(mapped.where(known, math.nan), torch.cat(embeddings, dim=1))


def load_model(package: PathLike, *, members: str | Sequence[str] = (), calibrated: bool = True) -> PackageModel:
    """A package as a torch module, on the CPU and in evaluation mode. It is checked as ``predict`` checks it.

    Args:
        package: The folder that ``train`` wrote.
        members: The names of the members to load; by default, all.
        calibrated: Whether to apply the package's calibration, as ``predict`` does. It holds only for all the members
            together, and is dropped once the module is called in training mode.

    Returns:
        A module that takes a batch of a :class:`kneekit.StudyDataset`, and gives ``.logits``, ``(studies, findings)``,
        and ``.embeddings``, ``(studies, features)``. It has ``.findings`` and ``.recipe``.

    Example:
        >>> model = kneekit.load_model("package")
        >>> dataset = kneekit.StudyDataset("cache", recipe=model.recipe)
        >>> probabilities = model(dataset.collate([dataset[0], dataset[1]])).logits.sigmoid()
    """
    by_name = {member.name: member for member in read_members(package)}
    names = list(dict.fromkeys(as_list(members) or by_name))
    if not by_name.keys() >= set(names):
        raise PackageError(
            f"{package}: has no member {some_of(set(names) - by_name.keys())}. It has {some_of(by_name, 9)}."
        )
    chosen = [by_name[name] for name in names]
    if any(member.recipe.image != chosen[0].recipe.image for member in chosen):
        raise PackageError(
            f"{package}: its members need different pixels, which one batch cannot hold. Pass those of one recipe as "
            f"members=[...]. It has {some_of(by_name, 9)}."
        )
    calibration = calibration_for([package], chosen)[0] if calibrated else None
    loaded = [load_member(Path(package), member) for member in chosen]
    return PackageModel(loaded, calibration.lines if calibration else None).eval()


def _bag_for(network: KneeModel, member: Member, batch: StudyBatch) -> tuple[Bag, Tensor]:
    """The batch's own windows if they were chosen as this member chooses them, and else the member's own choice."""
    recipe, device = network.recipe, network.device
    advice = "Make the dataset with recipe=model.recipe, on a cache that was built with it."
    changed = differences(batch.recipe.image, recipe.image)
    if changed:
        raise ModelError(f"The batch has another image.{some_of(changed)} than {member.name} was trained on. {advice}")
    if not batch.pixel_fingerprint.matches(member.pixel_fingerprint):
        raise ModelError(f"The batch is from another version of the preprocessing than {member.name}. {advice}")
    same_windows = _window_settings(batch.recipe) == _window_settings(recipe)
    if same_windows and (batch.pixels is None or batch.recipe.predict.groups == recipe.predict.groups):
        return batch.bag.to(device), batch.study.to(device)
    if batch.pixels is None:
        raise ModelError(f"The batch was drawn for another model.window or head than {member.name} has. {advice}")
    bag, study = bag_of_studies([network.sampler.for_prediction(own, recipe.predict.groups) for own in batch.pixels])
    return bag.to(device), study.to(device)


def _window_settings(recipe: Recipe) -> tuple[object, ...]:
    return recipe.model.window, recipe.model.head, recipe.model.head_options


def _member_output(network: KneeModel, bag: Bag, study: Tensor) -> StudyOutput:
    if network.training:  # batch statistics need the whole batch
        features = network.encoder(bag.images)
    else:
        features = encode_in_passes(network, bag.images, windows_a_pass(network))
    by_row = network.decide(features, bag).logits
    by_window = study[bag.place // bag.present.shape[1]]
    logits, embeddings = [], []
    for place in range(int(study[-1]) + 1):
        own = by_row[study == place].T
        of_logits = network.recipe.predict.average == "logits"
        logits.append(own.mean(-1) if of_logits else _logit_of_mean(own, torch.ones_like(own, dtype=torch.bool)))
        embeddings.append(features[by_window == place].float().flatten(0, -2).mean(0))
    return StudyOutput(torch.stack(logits), torch.stack(embeddings))


def _logit_of_mean(logits: Tensor, counts: Tensor) -> Tensor:
    """The logit of the mean probability along the last axis, where ``counts``. It stays exact for confident ones."""
    yes, no = (F.logsigmoid(own).masked_fill(~counts, -math.inf).logsumexp(-1) for own in (logits, -logits))
    return yes - no
