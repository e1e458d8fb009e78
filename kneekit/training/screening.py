"""Taking out, before training, every label that is known not to describe what the model will see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from kneekit.findings import is_sided
from kneekit.imaging.sidedness import knows_medial_from_lateral
from kneekit.imaging.study import StudyFacts
from kneekit.notices import Code, Notice, shows_another_part
from kneekit.reports import described_sides
from kneekit.reports.choice import describes_images
from kneekit.tables.labels import LabelTable
from kneekit.vocabulary import Side

BOTH = "both"


@dataclass(frozen=True)
class Screened:
    sources: list[LabelTable]
    annotations: pd.DataFrame
    notices: list[Notice]


def screen(
    studies: Mapping[str, StudyFacts],
    sources: Sequence[LabelTable],
    annotations: pd.DataFrame,
    reports: Mapping[str, str],
) -> Screened:
    """Blank the labels of another body part, of a report on the other knee, and of sides that cannot be told apart."""
    findings = list(annotations.columns)
    sided = list(filter(is_sided, findings))
    no_knee = [uid for uid, facts in studies.items() if shows_another_part(facts.notices)]
    unsided = [uid for uid, facts in studies.items() if sided and not knows_medial_from_lateral(facts)]
    only_images = bool(sources) and all(describes_images(source.sidecar) for source in sources)
    described = {} if only_images else _report_sides(studies, sources, reports)
    other_knee = [uid for uid, side in described.items() if {side, studies[uid].side} == {Side.LEFT, Side.RIGHT}]

    def of_the_images(scores: pd.DataFrame) -> pd.DataFrame:
        return scores.mask(_cells(scores, no_knee, findings) | _cells(scores, unsided, sided))

    def of_this_knee(source: LabelTable) -> pd.DataFrame:
        wrong = _cells(source.scores, [] if describes_images(source.sidecar) else other_knee, findings)
        return source.scores.mask(wrong if source.edited is None else wrong & ~source.edited)

    said = (
        (Code.OTHER_BODY_PART, "shows another body part, and is not trained on", no_knee),
        (Code.SIDE_UNKNOWN, "its medial and lateral may be exchanged, so those findings are not trained on", unsided),
        (Code.REPORT_SIDE, "its report describes the other knee, so its labels are not trained on", other_knee),
        (Code.REPORT_SIDE, "its report describes both knees", [uid for uid in described if described[uid] == BOTH]),
    )
    return Screened(
        [replace(source, scores=of_the_images(of_this_knee(source))) for source in sources],
        of_the_images(annotations),
        [Notice(code, detail, uid) for code, detail, uids in said for uid in uids],
    )


def _cells(scores: pd.DataFrame, uids: Sequence[str], findings: Sequence[str]) -> pd.DataFrame:
    chosen = scores.index.isin(uids)[:, None] & scores.columns.isin(findings)
    return pd.DataFrame(chosen, scores.index, scores.columns)


def _report_sides(
    studies: Mapping[str, StudyFacts], sources: Sequence[LabelTable], reports: Mapping[str, str]
) -> dict[str, str]:
    """``L``, ``R`` or ``both`` for each report that names a knee: by the labels' sidecars, or else by its text."""
    sides: dict[str, str] = {}
    for source in sources:
        sides.update(source.sidecar.report_sides if source.sidecar else {})
    for uid in studies.keys() & reports.keys() - sides.keys():
        named = described_sides(reports[uid])
        if named:
            sides[uid] = BOTH if len(named) > 1 else next(iter(named))
    return {uid: sides[uid] for uid in studies if uid in sides}
