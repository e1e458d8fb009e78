"""The sections of the page that shows whether a cache is what it should be."""

import math
from collections import Counter
from collections.abc import Collection

import numpy as np
from matplotlib.figure import Figure

from kneekit.cache.store import Cache
from kneekit.cache.survey import Doubt, Survey
from kneekit.errors import count_of
from kneekit.imaging.study import StudyImages
from kneekit.notices import Code, by_code
from kneekit.plots.boxes import boxes_figure
from kneekit.plots.figures import BLUE, ORANGE, new_figure, tidy
from kneekit.plots.page import Section
from kneekit.vocabulary import Side

SHEET_COLUMNS = 12
BOXED_STUDIES = 3

_KNEES = {Side.LEFT: "Left", Side.RIGHT: "Right, mirrored", Side.UNKNOWN: "Unknown"}


def qc_sections(cache: Cache, survey: Survey, named: Collection[str], sheets: int) -> list[Section]:
    """What needs a look comes first. Contact sheets are of the ``named`` studies, or the ``sheets`` most in doubt."""
    doubts = [doubt for doubt in survey.doubts if doubt.reasons]
    shown = [doubt for doubt in survey.doubts if doubt.uid in named] if named else doubts[:sheets]
    order = "The most doubtful come first." if doubts else "There are none."
    return [
        *_failures(cache),
        Section(
            "Studies in doubt",
            f"{order} To see any one study, run: kneekit qc CACHE --study UID --out study.html",
            header=("Study", "Reason"),
            rows=[("" if place else doubt.uid, why) for doubt in doubts for place, why in enumerate(doubt.reasons)],
        ),
        *_contact_sections(cache, shown, "Named studies" if named else "Pictures of the most doubtful"),
        *_box_sections(cache, [doubt.uid for doubt in shown] if named else None),
        *_overview(cache, survey),
    ]


def qc_lead(cache: Cache, survey: Survey) -> str:
    """The page's first lines, which start with the count of doubts."""
    doubted, failed, image = sum(bool(doubt.reasons) for doubt in survey.doubts), len(cache.failures), cache.settings
    lead = f"{doubted} of {count_of(len(cache), 'study', 'studies')} in doubt. "
    lead += f"{failed} more failed, and {'is' if failed == 1 else 'are'} not in the cache. " if failed else ""
    return lead + f"Images have {image.size} px over {image.crop_mm:g} mm, with up to {image.slices} slices a slot."


def _failures(cache: Cache) -> list[Section]:
    rows = [(notice.where or "UID unknown", notice.detail) for notice in cache.failures]
    note = "These gave no pixels. To see their files' names, run kneekit cache again with --log."
    return [Section("Failed studies", note, header=("Study", "Reason"), rows=rows)] if rows else []


def _contact_sections(cache: Cache, shown: list[Doubt], title: str) -> list[Section]:
    note = "Slices run lateral to medial, anterior to posterior, and inferior to superior; medial is at the left."
    return [Section(title, note), *(_contact_section(cache[doubt.uid], doubt) for doubt in shown)] if shown else []


def _box_sections(cache: Cache, named: list[str] | None) -> list[Section]:
    """Where the crops and close-ups lie: in the named studies, or else in those whose crops moved furthest."""
    settings = cache.settings
    if settings.centre != "knee" and not settings.close_ups:
        return []
    facts = [cache.facts(uid) for uid in cache]
    moved_mm = {s.uid: max(math.hypot(*origin.centre_mm[1:]) for origin in s.slots.values()) for s in facts}
    note = "The cross is the crop's centre, the dashed square is a crop at the image's centre, and the solid boxes are "
    note += "the close-ups. "
    if settings.centre == "knee":
        missed = sum(any(notice.code == Code.KNEE_NOT_FOUND for notice in study.notices) for study in facts)
        note += f"The knee was not found in some stack of {missed} of {count_of(len(facts), 'study', 'studies')}. "
        note += f"In the median study, a crop moved by {np.median(list(moved_mm.values())):.0f} mm. "
        note += "" if named else "Those that moved furthest are drawn."
    shown = named or sorted(moved_mm, key=lambda uid: -moved_mm[uid])[:BOXED_STUDIES]
    figures = (Section(uid, figure=boxes_figure(cache[uid], settings), minor=True) for uid in shown)
    return [Section("Where the crops lie", note.strip()), *figures]


def _overview(cache: Cache, survey: Survey) -> list[Section]:
    facts = [cache.facts(uid) for uid in cache]
    sides = Counter((study.side_source, study.side) for study in facts)
    notices = by_code(notice for study in facts for notice in study.notices)
    affected = Counter(code for study in facts for code in {notice.code for notice in study.notices})
    filled = Counter(name for study in facts for name in (*study.slots, *study.close_ups))
    return [
        Section(
            "Slot coverage",
            "An absent slot is masked, never filled with something else.",
            header=("Slot", "Studies", "Share"),
            rows=[(slot, filled[slot], f"{filled[slot] / len(facts):.0%}") for slot in cache.settings.view_names],
        ),
        Section(
            "Side by source",
            "A knee of unknown side is not mirrored, so its medial and lateral may be exchanged.",
            header=("Source", "Left", "Right", "Unknown"),
            rows=[(source, *(sides[source, side] for side in Side)) for source in sorted({key[0] for key in sides})],
        ),
        Section(
            "Notices",
            "Each notice is something that kneekit had to assume, leave out or doubt."
            if notices
            else "The studies in the cache have none." + " Those that failed are listed above." * bool(cache.failures),
            header=("Code", "Notices", "Studies", "Example"),
            rows=[(code, len(group), affected[code], group[0].detail) for code, group in notices.items()],
        ),
        Section(
            "Fields and spacings",
            "These are measured on the stacks in slots, before cropping and resampling.",
            _histograms(cache),
        ),
        Section(
            "Mean images",
            "The middle slice of each slot. Means are sharp, and both sides look alike, only if alignment worked.",
            _mean_images(cache, survey),
        ),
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
