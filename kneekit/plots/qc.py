"""The sections of the page that shows whether a cache is what it should be."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from matplotlib.figure import Figure

from kneekit.cache.store import Cache
from kneekit.cache.survey import Doubt, Survey
from kneekit.imaging.study import StudyImages
from kneekit.notices import by_code
from kneekit.plots.figures import BLUE, ORANGE, new_figure, tidy
from kneekit.plots.page import Section
from kneekit.vocabulary import Side

SHEET_COLUMNS = 12

_KNEES = {Side.LEFT: "Left", Side.RIGHT: "Right, mirrored", Side.UNKNOWN: "Unknown"}


def qc_sections(cache: Cache, survey: Survey, named: Collection[str], sheets: int) -> list[Section]:
    """Contact sheets are of the ``named`` studies if there are any, else of the ``sheets`` most in doubt."""
    facts = [cache.facts(uid) for uid in cache]
    sides = Counter((study.side_source, study.side) for study in facts)
    notices = by_code(notice for study in facts for notice in study.notices)
    affected = Counter(code for study in facts for code in {notice.code for notice in study.notices})
    filled = Counter(slot for study in facts for slot in study.slots)
    shown = [doubt for doubt in survey.doubts if doubt.uid in named] if named else survey.doubts[:sheets]
    return [
        Section(
            "Slot coverage",
            "An absent slot is masked, never filled with something else.",
            header=("Slot", "Studies", "Share"),
            rows=[(slot, filled[slot], f"{filled[slot] / len(facts):.0%}") for slot in cache.settings.slot_names],
        ),
        Section(
            "Side by source",
            "A knee of unknown side is not mirrored, so its medial and lateral may be exchanged.",
            header=("Source", "Left", "Right", "Unknown"),
            rows=[(source, *(sides[source, side] for side in Side)) for source in sorted({key[0] for key in sides})],
        ),
        Section(
            "Notices",
            "Every fallback that was taken." if notices else "There are none: no fallback was taken.",
            header=("Code", "Notices", "Studies", "Example"),
            rows=[(code, len(group), affected[code], group[0].detail) for code, group in notices.items()],
        ),
        Section("Fields and spacings", "Of the stacks in slots, before cropping and resampling.", _histograms(cache)),
        Section(
            "Mean images",
            "The middle slice of each slot. Means are sharp, and both sides look alike, only if alignment worked.",
            _mean_images(cache, survey),
        ),
        Section(
            "Named studies" if named else "Studies most in doubt",
            "Those with notices come first, then those least like the mean. Slices run lateral to medial, anterior to "
            "posterior, and inferior to superior; medial is at the left.",
        ),
        *(_contact_section(cache[doubt.uid], doubt) for doubt in shown),
    ]


def _histograms(cache: Cache) -> Figure:
    origins = [origin for uid in cache for origin in cache.facts(uid).slots.values()]
    panels = (
        ("Field of view, mm", [min(o.field_mm) for o in origins if o.field_mm], cache.settings.crop_mm, "crop"),
        ("Pixel spacing, mm", [max(o.spacing_mm) for o in origins if o.spacing_mm], cache.settings.pitch_mm, "pitch"),
        ("Slice step, mm", [o.step_mm for o in origins if o.step_mm], None, ""),
    )
    figure = new_figure(9.4, 2.6)
    for axes, (label, values, mark, name) in zip(figure.subplots(1, 3), panels, strict=True):
        tidy(axes).hist(np.round(values, 2), bins=24, color=BLUE)
        axes.set_xlabel(label)
        if mark:
            axes.axvline(mark, color=ORANGE, linestyle="--", label=f"{name} {mark:.3g}")
            axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    figure.axes[0].set_ylabel("Stacks")
    return figure


def _mean_images(cache: Cache, survey: Survey) -> Figure:
    slots = cache.settings.slot_names
    sides = [side for side in Side if any(key[1] is side for key in survey.means)]
    figure = new_figure(9.4, 0.3 + len(sides) * (9 / max(len(slots), 4) + 0.25))
    for (row, column), axes in np.ndenumerate(figure.subplots(len(sides), len(slots), squeeze=False)):
        key = slots[column], sides[row]
        axes.set(xticks=[], yticks=[], box_aspect=1)
        if key in survey.means:
            axes.imshow(survey.means[key], cmap="gray")
        axes.set_xlabel(f"n = {survey.counts[key]}", fontsize=8)
        axes.set_title(key[0] if row == 0 else "", fontsize=9)
        axes.set_ylabel(_KNEES[key[1]] if column == 0 else "", fontsize=9)
    return figure


def _contact_section(study: StudyImages, doubt: Doubt) -> Section:
    said = [f"Side {study.side}, from {study.side_source}", *doubt.reasons]
    said += [] if doubt.likeness is None else [f"likeness to the mean {doubt.likeness:.2f}"]
    return Section(study.uid, f"{'; '.join(said)}.", contact_sheet(study), minor=True)


def contact_sheet(study: StudyImages) -> Figure:
    """A row a slot, with its slices spread evenly."""
    columns = min(SHEET_COLUMNS, max(map(len, study.pixels.values())))
    rows = [np.hstack(list(v[np.linspace(0, len(v) - 1, columns).round().astype(int)])) for v in study.pixels.values()]
    side_in = min(1.5, 8.2 / columns)
    figure = new_figure(1.2 + columns * side_in, 0.1 + len(rows) * side_in)
    axes = figure.subplots()
    axes.imshow(np.vstack(rows), cmap="gray", vmin=0, vmax=255)
    axes.set_xticks([])
    axes.set_yticks((np.arange(len(rows)) + 0.5) * len(rows[0]), list(study.pixels), fontsize=8)
    axes.tick_params(length=0)
    return figure
