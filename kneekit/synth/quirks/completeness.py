"""Studies and stacks that lack something, with no gap to show it."""

import numpy as np

from kneekit.synth.plan import AXIAL_FS, PD_FS, Image, SeriesPlan, StudyPlan
from kneekit.synth.quirks.contrast import full_sagittal, localiser
from kneekit.synth.quirks.quirk import Change, Quirk, first_study


def _only_axial_arrives(plan: StudyPlan) -> None:
    plan.absent_series = [series for series in plan.series if series.number != AXIAL_FS]
    plan.series = [plan.numbered(AXIAL_FS)]


def _short_protocol(plan: StudyPlan) -> None:
    plan.series = [series for series in plan.series if series.number <= AXIAL_FS]


def _part_arrives(kept: slice, *, counted_in_header: bool = False) -> Change:
    def keep(images: list[Image]) -> None:
        images[:] = images[kept]

    def apply(plan: StudyPlan) -> None:
        series = full_sagittal(plan, PD_FS)
        series.edits.append(keep)
        series.may_be_refused = True
        if counted_in_header:
            series.stacks[0].header["ImagesInAcquisition"] = series.stacks[0].view.shape[0]

    return apply


def _unusable(series: SeriesPlan) -> None:
    series.may_be_refused = True
    series.right_or_flagged.add("pixels")


def _blank(plan: StudyPlan) -> None:
    series = plan.numbered(AXIAL_FS)
    series.stacks[0].retouch = lambda pixels, rng: np.zeros_like(pixels)
    _unusable(series)


def _undecodable(series: SeriesPlan) -> None:
    series.syntax = "proprietary"
    _unusable(series)
    for stack in series.stacks:
        stack.may_fill_slot = stack.wants_slot = False


def _undecodable_study(plan: StudyPlan) -> None:
    for series in plan.series:
        _undecodable(series)


def _only_localiser(plan: StudyPlan) -> None:
    localiser(labelled=True)(plan)
    plan.series = plan.series[-1:]
    plan.series[0].may_be_refused = True


def _partial(name: str, summary: str, change: Change, needs: str = "") -> Quirk:
    return Quirk(name, summary, change, "partial", f"geometry classic {needs}", flag="required")


# These drop routine series, so they are applied before any quirk adds one.
EARLY_QUIRKS = (
    Quirk(
        "fewer-series", "The site scans only the suppressed series, so the study is whole", _short_protocol, "protocol"
    ),
    Quirk(
        "missing-series",
        "Only the axial series arrived. A corpus's series table lists the rest, and then a flag is required",
        _only_axial_arrives,
        "protocol",
        flag="optional",
    ),
)

QUIRKS = (
    _partial(
        "missing-end",
        "Only the first 13 of 24 slices arrived, and ImagesInAcquisition says 24",
        _part_arrives(slice(13), counted_in_header=True),
    ),
    _partial(
        "missing-start",
        "Only the last 13 of 24 slices arrived, so InstanceNumber starts at 12",
        _part_arrives(slice(11, None)),
        "numbering",
    ),
    _partial(
        "missing-alternate",
        "Only every other slice arrived, so the step is twice what the thickness and the spacing say",
        _part_arrives(slice(None, None, 2)),
        "numbering spacing",
    ),
    _partial(
        "missing-most",
        "Only the first 6 of 24 sagittal slices arrived, which span a quarter of the knee",
        _part_arrives(slice(6)),
    ),
    Quirk("blank-series", "Every axial pixel is zero", _blank, "axial", "protocol", flag="required"),
    Quirk(
        "undecodable-series",
        "The axial series is in an archive's private transfer syntax",
        lambda plan: _undecodable(plan.numbered(AXIAL_FS)),
        "axial",
        "protocol syntax",
        flag="required",
    ),
    Quirk(
        "undecodable-study",
        "All of one study is in an archive's private transfer syntax",
        _undecodable_study,
        "axial syntax",
        "export",
        flag="required",
        strikes=first_study,
    ),
    Quirk(
        "only-localiser",
        "One study holds nothing but a localiser",
        _only_localiser,
        "axial protocol",
        "export geometry timing matrix study-uid",
        flag="required",
        strikes=first_study,
    ),
)
