import pandas as pd
import pytest

import kneekit
from kneekit.reports.choice import IMAGE_READER
from kneekit.tables.sidecar import Sidecar
from kneekit.training.label_origins import label_origins
from kneekit.training.targets import make_targets

UIDS = ["a", "b"]


def origins(source, annotated=()):
    annotations = pd.DataFrame(1.0, list(annotated), source.scores.columns)
    return label_origins(UIDS, [source], make_targets(UIDS, [source], annotations, kneekit.load_recipe("tiny").train))


def test_labels_count_unless_annotations_take_the_place_of_them_all():
    read = kneekit.labels(pd.DataFrame({"StudyInstanceUID": UIDS, "Report": ["The ACL is torn.", "No effusion."]}))
    assert [origins(read, UIDS[:count]) for count in range(3)] == [{"rules"}, {"rules", "table"}, {"table"}]


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ({"settings": {"reader": "llm"}}, {"language-model"}),
        ({"settings": {"reader": IMAGE_READER}}, {"vision-model"}),
        ({"made_by": "link"}, {"table"}),
        (
            {"made_by": "blend", "decisions": {"a": {"ACL": {"answer": "yes", "reviewers": ["R1"]}}}},
            {"combined", "corrections"},
        ),
    ],
)
def test_a_tables_sidecar_says_what_made_it(marks, expected):
    sidecar = Sidecar(**{"made_by": "labels"} | marks)
    assert origins(kneekit.LabelTable(pd.DataFrame({"ACL": [1.0, 0.0]}, UIDS), sidecar=sidecar)) == expected
