"""Starting from a trained package (``--init``), which may have other findings, and members of several recipes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from kneekit.errors import TrainingError
from kneekit.files.atomic import PathLike
from kneekit.models.network import KneeModel
from kneekit.packages.manifest import Member, read_members
from kneekit.packages.members import load_member
from kneekit.recipe import ImageSettings, Recipe
from kneekit.tables.cells import matching_name


@dataclass(frozen=True)
class StartingPackage:
    folder: Path
    members: list[Member]
    """Those that a new member may start from."""

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        return cls(Path(folder), read_members(folder))

    def recipe_for(self, image: ImageSettings) -> Recipe:
        """The recipe of the first member that was trained on such pixels or, if none was, of the first member."""
        return next((member for member in self.members if member.recipe.image == image), self.members[0]).recipe

    def fitting(self, recipe: Recipe) -> Self:
        """With only the members whose weights a model of this recipe can take."""
        fitting = [member for member in self.members if _architecture(member.recipe) == _architecture(recipe)]
        if not fitting:
            raise self._misfit(self.members[0])
        return replace(self, members=fitting)

    def copy_into(self, model: KneeModel, member: Member) -> None:
        """Copy the encoder, the head's shared weights, and its rows for the findings that have the same name."""
        start = load_member(self.folder, member).model
        weights, fresh = start.state_dict(), model.state_dict()
        if start.findings != model.findings:
            names = {row: matching_name(finding, start.findings) for row, finding in enumerate(model.findings)}
            rows = {row: start.findings.index(name) for row, name in names.items() if name is not None}
            for name, axis in model.finding_axes().items():
                learned, weights[name] = weights[name], fresh[name].clone()
                if axis is not None:
                    for row, learned_row in rows.items():
                        weights[name].select(axis, row).copy_(learned.select(axis, learned_row))
        if {name: t.shape for name, t in weights.items()} != {name: t.shape for name, t in fresh.items()}:
            raise self._misfit(member)
        model.load_state_dict(weights)
        model.encoder.set_normalisation(model.recipe.model.mean, model.recipe.model.std)  # over the package's

    def _misfit(self, member: Member) -> TrainingError:
        return TrainingError(
            f"{self.folder}: {member.name} has another architecture or other slots than the recipe. "
            "Leave --recipe out, so that the package's own is used."
        )


def _architecture(recipe: Recipe) -> tuple[object, ...]:
    model = recipe.model
    encoder = model.encoder.removeprefix("hf-hub:").removeprefix("timm/").partition(".")[0]  # without a weights tag
    return encoder, model.window, model.head, model.hidden, recipe.image.slots, recipe.image.close_ups
