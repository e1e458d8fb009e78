import numpy as np
import pytest

import kneekit
from kneekit.errors import TableError
from kneekit.files.checksums import sha256_of
from kneekit.notices import Code
from kneekit.packages.runs import runs_folder
from tests.support import codes, write_scores


@pytest.fixture
def tables(tmp_path):
    return [
        write_scores(tmp_path / "a.csv", {"x": 0.2, "y": "", "z": 0.3}),
        write_scores(tmp_path / "b.csv", {"y": 0.6, "x": 1}),
    ]


def test_weights_by_finding_blanks_and_the_record(tables, cli, tmp_path):
    said = cli("blend", *tables, "--weight", "3,Baker's=0", "--weight", 1, "--out", tmp_path / "out.csv")
    table = kneekit.read_labels(tmp_path / "out.csv")
    np.testing.assert_allclose(table.scores[["ACL", "Baker's"]], [[0.4, 1], [0.6, 0.6], [0.3, np.nan]])
    first = table.sidecar.settings["inputs"][0]
    assert (first["sha256"], first["weights"]["ACL"]) == (sha256_of(tables[0]), 3)
    assert "2 partial-input" in said.stderr


def test_submissions_are_combined_by_rank_and_the_result_cannot_pass_for_probabilities(tmp_path):
    tables = [
        write_scores(tmp_path / n, dict(zip("xyz", s, strict=True)))
        for n, s in (("a", (0, 0.01, 1)), ("b", (0.5, 0.7, 0.4)))
    ]
    assert kneekit.blend(tables, tmp_path / "r.csv", combine="rank").scores.ACL.tolist() == pytest.approx(
        [1 / 3, 2 / 3, 1 / 2]
    )
    with pytest.raises(TableError, match="holds ranks"):
        kneekit.blend([tables[0], tmp_path / "r.csv"])


@pytest.mark.slow
def test_the_whole_loop_from_labels_to_a_refit(corpus, cache_dir, package_dir, tmp_path):
    labels = kneekit.labels(corpus / "train.csv", tmp_path / "labels.csv")
    blended = kneekit.blend([tmp_path / "labels.csv", package_dir], tmp_path / "blended.csv")
    oof = kneekit.read_labels(runs_folder(package_dir) / "oof.csv").scores
    np.testing.assert_allclose(blended.scores.loc[oof.index], (labels.scores.loc[oof.index] + oof) / 2)
    np.testing.assert_allclose(blended.scores.drop(oof.index), labels.scores.drop(oof.index))
    np.testing.assert_allclose(blended.confidence.loc[oof.index], (labels.confidence.loc[oof.index] + 1) / 2)
    for fold, warned in (("none", False), (1, True)):
        result = kneekit.train(cache_dir, tmp_path / "refit", labels=tmp_path / "blended.csv", fold=fold, device="cpu")
        assert (Code.TAUGHT_HOLDOUT in codes(result.notices)) == warned
        assert result.trained[0].member.holdout_auc is None
    with pytest.raises(TableError, match="would measure memory"):
        kneekit.evaluate(tmp_path / "refit", corpus / "truth.csv")


def test_in_sample_predictions_are_refused(corpus, cache_dir, package_dir, tmp_path):
    kneekit.predict(cache_dir, package_dir, tmp_path / "seen.csv", device="cpu")
    with pytest.raises(TableError, match="its model was trained on"):
        kneekit.blend([corpus / "truth.csv", tmp_path / "seen.csv"])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"weights": [1]}, "one --weight for each"),
        ({"weights": [-1, 1]}, "from 0 up"),
        ({"weights": [{"ALC": 1}, 1]}, "Did you mean 'ACL'"),
        ({"weights": [{"ACL": 0}, 0]}, "Every weight for ACL is 0"),
        ({"combine": "rank"}, "same studies"),
    ],
)
def test_impossible_blends_are_refused(tables, options, said):
    with pytest.raises(TableError, match=said):
        kneekit.blend(tables, **options)


def test_a_misspelt_option_is_refused(tables):
    with pytest.raises(kneekit.KneekitError, match="Did you mean 'rank'"):
        kneekit.blend(tables, combine="ranks")


def test_a_decimal_comma_is_not_taken_for_two_weights(tables, cli, tmp_path):
    said = cli("blend", *tables, "--weight", 1, "--weight", "0,5", "--out", tmp_path / "out.csv", status=2)
    assert "decimal point" in said.stderr


def test_a_damaged_out_of_fold_table_is_refused(corpus, own_package):
    (runs_folder(own_package) / "oof.csv").write_text(
        "".join((runs_folder(own_package) / "oof.csv").read_text().splitlines(True)[:-1])
    )
    with pytest.raises(kneekit.KneekitError, match=r"oof\.csv: does not match"):
        kneekit.blend([corpus / "truth.csv", own_package])


def test_a_package_s_out_of_fold_table_is_an_input_and_is_not_replaced(corpus, own_package):
    with pytest.raises(kneekit.KneekitError, match="is the input"):
        kneekit.blend([corpus / "truth.csv", own_package], runs_folder(own_package) / "oof.csv")
