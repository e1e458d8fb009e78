"""Whether medial can be told from lateral in a study's pixels."""

from kneekit.imaging.study import StudyFacts
from kneekit.notices import Code
from kneekit.vocabulary import Side


def knows_medial_from_lateral(facts: StudyFacts) -> bool:
    """The position of the stacks settles a conflict among tags, but a tag that the position belies settles nothing."""
    codes = {notice.code for notice in facts.notices}
    is_disputed = Code.SIDE_CONFLICT in codes and facts.side_source in ("tag", "description")
    return facts.side is not Side.UNKNOWN and Code.NO_GEOMETRY not in codes and not is_disputed
