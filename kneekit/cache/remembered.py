"""What a cache knows of the options that built it, so that a later run which leaves them out undoes nothing."""

import os
from collections import Counter
from pathlib import Path

from kneekit.cache.entry import Description
from kneekit.cache.recipe_file import recipe_if_sound
from kneekit.cache.store import entry_files
from kneekit.cache.versions import readable
from kneekit.imaging.corrections import Corrections
from kneekit.imaging.plan import plan_study
from kneekit.imaging.study import StudyFacts
from kneekit.notices import Code
from kneekit.recipe import ImageSettings, Recipe, load_recipe
from kneekit.stacks.side import SideSource
from kneekit.stacks.study import Study
from kneekit.tables.competition import CompetitionLayout, Split
from kneekit.tables.parsing import TableLike


def remembered_recipe(folder: Path) -> Recipe | None:
    """The recipe in ``cache.json``. If that is lost, or no study has its image settings: those of most studies."""
    stored = recipe_if_sound(folder)
    found: Counter[ImageSettings] = Counter()
    for entry in readable(entry_files(folder)):
        if stored and entry.description.image == stored.image:
            return stored
        found[entry.description.image] += 1
    if not found:
        return stored
    return (stored or load_recipe()).model_copy(update={"image": found.most_common(1)[0][0]})


def remembered_split(folder: Path, source: TableLike) -> Split:
    """``test`` if the cache holds test studies of this competition root and none of its training studies."""
    if not isinstance(source, str | os.PathLike):
        return "train"
    data = Path(source)
    if not CompetitionLayout(data, "test").images.is_dir():
        return "train"
    has_test = False
    for entry in readable(entry_files(folder)):
        uid = entry.description.study.uid
        if (CompetitionLayout(data, "train").images / uid).is_dir():
            return "train"
        has_test = has_test or (CompetitionLayout(data, "test").images / uid).is_dir()
    return "test" if has_test else "train"


def recovered_corrections(earlier: Description, study: Study) -> Corrections:
    """Format 1 did not store corrections. These are the ones that give the side and the slots that it shows."""
    facts = earlier.study
    chosen = {origin.stack_id: name for name, origin in facts.slots.items()}
    sides = {next(iter(chosen)): facts.side} if facts.side_source == SideSource.USER else {}
    if not _has_corrected_slots(facts):
        return Corrections(sides)
    plan = plan_study(study, earlier.image, Corrections(sides))
    automatic = {stack.id: name for name, stack in plan.slots.items()}
    wanted = dict.fromkeys(automatic, "") | chosen
    return Corrections(sides, {stack: name for stack, name in wanted.items() if automatic.get(stack) != name})


def follows(earlier: Description, corrections: Corrections | None) -> bool:
    """Whether a file was built with these corrections. None stands for those of a file of format 1."""
    if corrections is None or earlier.corrections is not None:
        return earlier.corrections == corrections
    facts = earlier.study
    chosen = {origin.stack_id: name for name, origin in facts.slots.items()}
    same_side = set(corrections.sides.values()) == ({facts.side} if facts.side_source == SideSource.USER else set())
    same_slots = all(chosen.get(stack, "") == name for stack, name in corrections.slots.items())
    return same_side and same_slots and (bool(corrections.slots) or not _has_corrected_slots(facts))


def _has_corrected_slots(facts: StudyFacts) -> bool:
    """A corrected side leaves one notice, and each corrected slot another."""
    return sum(notice.code == Code.CORRECTED for notice in facts.notices) > (facts.side_source == SideSource.USER)
