"""The sources' sensitivity and specificity, counted against annotations."""

import numpy as np
from numpy.typing import NDArray

from kneekit.errors import count_of
from kneekit.scoring.intervals import Patients
from kneekit.scoring.measures import proportion
from lab.fusion.annotations import Annotations
from lab.fusion.beyond_chance import WithInterval
from lab.fusion.source_accuracy import Accuracies, Accuracy, SourceAccuracy, questions_of
from lab.fusion.source_votes import SourceVotes
from lab.fusion.votes import ABSTAINED


def count_accuracy(read: SourceVotes, annotations: Annotations) -> Accuracies:
    """The labels of one patient may be wrong together, so the intervals count them for less than separate ones."""
    names, said, spoke, true, patients = [], [], [], [], []
    for finding, votes in read.votes.items():
        known = annotations.truth[finding] != ABSTAINED
        grid = votes.grid(range(len(read.sources)))[known].T
        for name, label in questions_of(finding, read.classes).items():
            names.append(name)
            said.append(grid == label)
            spoke.append(grid != ABSTAINED)
            true.append(annotations.truth[finding][known] == label)
            patients.append(annotations.patient.loc[list(votes.items)].to_numpy(str)[known])
    by_question = dict(zip(names, map(_accuracies, said, spoke, true, patients), strict=True))
    overall = _accuracies(np.hstack(said), np.hstack(spoke), np.hstack(true), np.hstack(patients))
    sources = {
        source: SourceAccuracy(overall[place], {name: own[place] for name, own in by_question.items()})
        for place, source in enumerate(read.sources)
    }
    studies = count_of(len(annotations.items(read)), "annotated study", "annotated studies")
    return Accuracies("annotations", f"Counted against {studies}", sources)


def _accuracies(
    said: NDArray[np.bool_], spoke: NDArray[np.bool_], true: NDArray[np.bool_], patient: NDArray[np.str_]
) -> list[Accuracy]:
    """For each source. ``said`` and ``spoke`` are ``(sources, cells)``, and the others ``(cells,)``."""
    if not len(true):
        return [Accuracy()] * len(said)

    def rates(right: NDArray[np.bool_], among: NDArray[np.bool_]) -> list[WithInterval | None]:
        rows = np.transpose(proportion(right, among, Patients.of(patient))).tolist()
        return [None if np.isnan(row[0]) else WithInterval(*row) for row in rows]

    return list(map(Accuracy, rates(said, spoke & true), rates(~said, spoke & ~true)))
