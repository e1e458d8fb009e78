import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from kneekit.errors import KneekitError
from kneekit.notices import Status
from kneekit.tables.label_files import read_labels
from kneekit.tables.labels import findings_frame
from kneekit.tables.sidecar import Sidecar, read_sidecar
from lab import DawidSkene, Scenario, Source, Votes, agree, fuse
from lab.simulation.sources import SCENARIOS

NAN = np.nan


def codes(result):
    return [notice.code for notice in result.notices]


def draw(scenario, studies=600, findings=4):
    rng = np.random.default_rng(0)
    truth = (rng.random((studies, findings)) < 0.3) * 1.0
    return truth, scenario.draw(truth, rng)


@pytest.fixture
def sources(table):
    return lambda labels: [table(f"{n}.csv", labels[:, n]) for n in range(labels.shape[1])]


@pytest.fixture
def long_table(tmp_path):
    def write(text):
        (tmp_path / "long.csv").write_text(text, encoding="utf-8")
        return [tmp_path / "long.csv"]

    return write


@pytest.mark.parametrize(
    ("method", "accuracy"), [("majority", 0.759), ("bwa", 0.759), ("dawid-skene", 0.898), ("auto", 0.898)]
)
def test_bluebirds(real_labels, tmp_path, method, accuracy):
    fuse([real_labels / "bluebirds_labels.csv"], tmp_path / "fused.csv", method=method)
    both = pd.read_csv(tmp_path / "fused.csv").merge(pd.read_csv(real_labels / "bluebirds_truth.csv"))
    assert (both.label == both.truth).mean() == pytest.approx(accuracy, abs=5e-4)


def test_the_published_priors_of_dawid_and_skene(real_labels):
    fused = fuse([real_labels / "anaesthetists_labels.csv"], method="dawid-skene")
    assert fused.models[""].priors_.round(2).tolist() == [0.40, 0.42, 0.11, 0.07]
    assert codes(fused) == ["repeated-label"]  # the first anaesthetist rated each patient three times


def test_dawid_skene_finds_planted_rates_through_silence():
    planted = [(0.05, 0.3), (0.3, 0.05), (0.15, 0.15)]
    _, labels = draw(Scenario(tuple(Source(*rates, silence=0.2) for rates in planted)), 20_000, 1)
    model = DawidSkene().fit(Votes.from_scores(labels[..., 0]))
    assert model.confusion_[:, [1, 0], [0, 1]] == pytest.approx(np.array(planted), abs=0.02)
    assert np.array_equal(np.isnan(model.probabilities_[:, 0]), np.isnan(labels).all((1, 2)))


@pytest.mark.parametrize(("method", "expected"), [("mean", [0.5, 0.4, 0.9, NAN]), ("majority", [1, 0.5, 1, NAN])])
def test_blanks_abstain(sources, tmp_path, method, expected):
    scores = np.array([[0.6, 0.7, 0.2], [0.8, 0.0, NAN], [NAN, NAN, 0.9], [NAN, NAN, NAN]])
    fused = fuse(sources(scores), tmp_path / "fused.csv", method=method)
    written = read_labels(tmp_path / "fused.csv")
    assert written.scores.ACL.tolist() == pytest.approx(expected, nan_ok=True)
    assert written.scores.MCL.isna().all()
    assert written.sidecar.settings["method"] == method
    assert codes(fused) == ["no-opinion", "tie"]


def test_silence_is_no_vote_and_stays_silence(table, tmp_path):
    states = findings_frame(["1.2.0", "1.2.1"], np.full((2, 12), "silent", dtype=object))
    silent, other = table("a.csv", [0.2, 0.2], states=states), table("b.csv", [0.9, NAN])
    fuse([silent, other], tmp_path / "fused.csv")
    written = read_labels(tmp_path / "fused.csv")
    assert (written.scores.ACL.tolist(), written.confidence.ACL.tolist()) == ([0.9, 0.2], [1, 0.05])


def predictions(**marks):
    return Sidecar(made_by="predict", values="probabilities", holds_predictions=True, **marks)


@pytest.mark.parametrize("method", ["mean", "majority"])
def test_a_tie_is_no_vote_for_absent_later_on(table, tmp_path, method):
    fuse([table("a.csv", [1, 1, 0]), table("b.csv", [0, 1, 0])], tmp_path / "fused.csv", method=method)
    written = read_labels(tmp_path / "fused.csv")
    assert (written.scores.ACL.tolist(), written.confidence.ACL.tolist()) == ([0.5, 1, 0], [0.05, 1, 1])
    assert agree([tmp_path / "fused.csv", tmp_path / "a.csv"]).disagreements == []


@pytest.mark.parametrize(("mark", "code"), [("in_sample", "in-sample"), ("unscored", "filled-row")])
def test_fillers_and_in_sample_predictions_do_not_vote_even_after_an_edit(table, mark, code):
    marked = table("a.csv", [0.1, 0.7], sidecar=predictions(**{mark: ["1.2.0"]}))
    marked.write_text(marked.read_text().replace("0.7", "0.9"))
    tables = [marked, table("b.csv", [0.9, 0.3])]
    assert fuse(tables).labels.scores.ACL.tolist() == pytest.approx([0.9, 0.6])
    assert [each.item for each in agree(tables).disagreements] == ["1.2.1"]
    assert codes(fuse(tables)) == [code]


def test_a_source_that_is_wholly_in_sample_is_refused(table):
    seen = table("a.csv", [0.2, 0.7], sidecar=predictions(in_sample=["1.2.0", "1.2.1"]))
    with pytest.raises(KneekitError, match=r"a\.csv: every study that it scores is in-sample"):
        fuse([seen, table("b.csv", [0.1, 0.9])])


def test_marks_carry_through(table, tmp_path):
    seen = table("a.csv", [0.2, 0.7, 0.5, 0.5], sidecar=predictions(in_sample=["1.2.1"], unscored=["1.2.2", "1.2.3"]))
    reports = {"report_sides": {"1.2.0": "R"}, "report_groups": {"1.2.0": "1.2.0", "1.2.1": "1.2.0"}}
    read = table("b.csv", [0.1, 0.9, 0.9, NAN], sidecar=Sidecar(made_by="labels", **reports))
    fuse([seen, read], tmp_path / "fused.csv")
    sidecar = read_sidecar(tmp_path / "fused.csv")
    assert (sidecar.in_sample, sidecar.holds_predictions) == (["1.2.1"], True)
    assert (sidecar.unscored, sidecar.status) == (["1.2.3"], {"1.2.3": Status.FAILED})
    assert sidecar.model_dump(include=set(reports)) == reports


def test_a_table_that_is_given_twice_votes_once(table, tmp_path):
    scores = np.linspace(0.01, 0.4, 40) ** 2
    first, copy, other = table("a.csv", scores), table("copy.csv", scores), table("b.csv", 1 - scores / 2)
    (tmp_path / "link.csv").symlink_to(first)
    once = fuse([first, other]).labels.scores
    for again in (first, copy, tmp_path / "link.csv"):
        fused = fuse([first, again, other])
        assert fused.labels.scores.equals(once) and "dependent-sources" in codes(fused)
    with pytest.raises(KneekitError, match="is still one source"):
        agree([first, first])
    flawless = [table(name, np.arange(40) % 2) for name in ("c.csv", "d.csv")]
    assert len(fuse(flawless).sources) == 2


def test_a_source_that_says_nothing_is_named(table, long_table):
    both = table("a.csv", [[0, 1], [1, 0]])
    (notice,) = fuse([both, table("b.csv", [0, 1])]).notices
    assert (notice.code, str(notice)) == ("partial-input", "b.csv: has no opinion on MCL")
    with pytest.raises(KneekitError, match=r"blank\.csv: holds no score"):
        fuse([both, table("blank.csv", [NAN, NAN])])
    assert codes(fuse(long_table("item,source,label\n1,a,1\n2,a,0\n1,b,\n"))) == ["partial-input"]


def test_blanks_and_grades_can_be_given_a_meaning(table, long_table, tmp_path, cli):
    (tmp_path / "graded.csv").write_text("StudyInstanceUID,ACL\n1.2.0,3\n1.2.1,\n")
    options = [tmp_path / "graded.csv", table("b.csv", [1, 1]), "--grades=1=1,3=1", "--blank=0"]
    assert "--empty-rows" in cli("lab", "agree", *options, status=1).stderr
    options.append("--empty-rows=fill")
    cli("lab", "fuse", *options, "--out", tmp_path / "fused.csv")
    assert read_labels(tmp_path / "fused.csv").scores.ACL.tolist() == [1, 0.5]
    assert "1 disagreement." in cli("lab", "agree", *options).stdout
    with pytest.raises(KneekitError, match="are for label tables"):
        fuse(long_table("item,source,label\n1,a,1\n1,b,\n"), blank=0)


def test_grades_and_blanks_are_given_for_one_table(table, tmp_path, cli):
    (tmp_path / "c.csv").write_text("StudyInstanceUID,ACL,MCL\n1.2.0,1,3\n1.2.1,3,\n1.2.2,2,1\n")
    tables = [
        table("a.csv", [[1, 1], [1, 1], [0, NAN]]),
        table("b.csv", [[1, 1], [0, 1], [0, NAN]]),
        tmp_path / "c.csv",
    ]
    command = ["lab", "fuse", *tables, "--out", tmp_path / "fused.csv"]
    assert "would erase" in cli(*command, "--grades=0=0,1=0,2=1,3=1", status=1).stderr
    assert not (tmp_path / "fused.csv").exists()
    cli(*command, "--grades=c.csv:0=0,1=0,2=1,3=1", "--grades=c.csv:MCL:1=1,3=1", "--blank=c.csv:0")
    fused = read_labels(tmp_path / "fused.csv").scores
    assert (3 * fused[["ACL", "MCL"]].T).to_numpy() == pytest.approx(np.array([[2, 2, 1], [3, 2, 3]]), abs=1e-4)
    assert fuse(tables[:2], blank=0).labels.scores.MCL.tolist() == [1, 1, 0]


def test_named_classes_have_no_false_positives(long_table):
    """In alphabetical order, "normal" would be the positive class."""
    text = "item,source,label\n1,a,{0}\n1,b,{0}\n2,a,{1}\n2,b,{1}\n"
    named = fuse(long_table(text.format("abnormal", "normal")), method="dawid-skene")
    assert (named.rates, list(named.matrices)) == ({}, ["a", "b"])
    assert list(fuse(long_table(text.format("yes", "no")), method="dawid-skene").rates) == ["a", "b"]


def test_what_is_not_a_list_of_tables(long_table):
    assert fuse(str(long_table("item,source,label\n1,a,1\n1,b,1\n")[0])).items == 1
    for given, message in [([], "empty"), ([np.ones(3)] * 2, "as a ndarray"), ({1: pd.DataFrame()}, "is no text")]:
        with pytest.raises(KneekitError, match=message):
            fuse(given)
    with pytest.raises(KneekitError, match="method is 'None'"):
        fuse("long.csv", method=None)


def test_a_file_name_that_is_no_text(table, tmp_path):
    agree([table("a\udcff.csv", [0, 1]), table("b.csv", [1, 1])], tmp_path / "disputes.csv")
    assert list(pd.read_csv(tmp_path / "disputes.csv").columns[2:]) == ["a\\udcff.csv", "b.csv"]


def test_votes_made_by_hand_are_checked():
    names = ["x"], ["a", "b"], ["no", "mild", "severe"]
    assert Votes(*names, [0, 0], [0, 1], [2, 1]).tally().tolist() == [[0, 1, 1]]
    for labels in ([2, -1], [2, 3], [2], [2, NAN]):
        with pytest.raises(KneekitError, match="'label' as one index a vote"):
            Votes(*names, [0, 0], [0, 1], labels)
    with pytest.raises(KneekitError, match="Name that many"):
        Votes.from_scores([[0, 1]], sources=["a"])


@pytest.mark.parametrize(
    ("scenario", "sign"),
    [
        (SCENARIOS["decent"], None),
        (SCENARIOS["unequal"], None),
        (SCENARIOS["one-report"], "silent on the same items"),
        (Scenario((Source(0.1, 0.1), Source(0.3, 0.3), Source(0, 0, reads=2))), "one copies the other"),
        (Scenario((*[Source(0.05, 0.05)] * 2, Source(0.4, 0.3), Source(0.05, 0.05, reads=3))), "fitted model"),
    ],
)
def test_shared_errors_are_warned_of(sources, scenario, sign):
    fused = fuse(sources(draw(scenario)[1]), method="dawid-skene")
    warnings = [notice.detail for notice in fused.notices if notice.code == "dependent-sources"]
    assert [sign in detail for detail in warnings] == ([True] if sign else [])


@pytest.mark.parametrize(
    ("third", "studies", "too_few"),
    [((), 200, True), ((Source(0, 1),), 200, True), ((Source(0.1, 0.1),), 12, True), ((Source(0.1, 0.1),), 200, False)],
)
def test_too_few_to_identify(sources, third, studies, too_few):
    _, labels = draw(Scenario((Source(0.1, 0.1), Source(0.1, 0.1), *third)), studies, 1)
    assert ("too-few" in codes(fuse(sources(labels), method="dawid-skene"))) == too_few


def test_a_long_table_gives_what_label_tables_give(sources, long_table):
    _, labels = draw(SCENARIOS["decent"], 80, 2)
    spellings = ["acl", "MCL"]
    rows = [f"{label:g};{spellings[f]};{s};{i}".replace("nan", "") for (i, s, f), label in np.ndenumerate(labels)]
    long = fuse(long_table("Export\n\nLabel;Finding;Source;Item\n" + "\n".join(rows)), method="dawid-skene")
    wide = fuse(sources(labels), method="dawid-skene")
    for finding in ("ACL", "MCL"):
        assert long.probabilities[finding] == pytest.approx(wide.probabilities[finding], nan_ok=True)


def test_named_classes_ties_and_formulas(long_table, tmp_path):
    text = "item,source,label\n=1+1,a,None\n=1+1,b,none \n=1+1,c,mild\n007,a,mild\n007,b,severe\n007,c,silent\n"
    fused = fuse(long_table(text), tmp_path / "fused.csv", method="majority")
    assert (
        tmp_path / "fused.csv"
    ).read_text() == "item,label,p_mild,p_none,p_severe\n'=1+1,none,0,1,0\n007,,0.5,0,0.5\n"
    assert codes(fused) == ["rare-class", "tie"]


def test_names_that_look_the_same_are_the_same_and_case_is_queried(long_table):
    rows = ["case 1,Zo\u00e9,1", "case\u00a01,Zoe\u0308,1", "case  1\0,Zo\u00eb,0", "case 1,llm,1", "case 1,LLM,1"]
    fused = fuse(long_table("\n".join(["item,source,label", *rows])))
    assert (fused.items, list(fused.sources)) == (1, ["Zo\u00e9", "Zo\u00eb", "llm", "LLM"])
    assert codes(fused) == ["similar-names", "repeated-label"]


@pytest.mark.parametrize(("rows", "column"), [("k1,a,1 K1,b,0 k2,a,0", "item"), ("1,llm,1 2,LLM,0 1,b,1", "source")])
def test_names_that_may_be_one_are_asked_about(long_table, rows, column):
    with pytest.raises(KneekitError, match=f"line 3: '{column}' differs only in case from the one on line 2"):
        fuse(long_table("\n".join(["item,source,label", *rows.split()])))


def test_a_finding_is_one_whatever_its_case(long_table):
    assert list(fuse(long_table("item,finding,source,label\n1,Cyst,a,1\n1,cyst,b,1\n")).votes) == ["Cyst"]


@pytest.mark.parametrize(("method", "positive"), [("mean", 1 / 3), ("majority", 0)])
def test_a_source_that_repeats_itself_has_one_vote(long_table, method, positive):
    fused = fuse(long_table("item,source,label\n" + "1,a,1\n" * 3 + "1,b,0\n1,c,0\n"), method=method)
    assert fused.probabilities[""][0, 1] == pytest.approx(positive)


def votes_on_one_item(labels):
    return "item,source,label\n" + "".join(f"NA,{source},{label}\n" for source, label in enumerate(labels.split()))


@pytest.mark.parametrize(
    ("labels", "shares"),
    [
        *((f"{word} {word} yes", {"0": 2 / 3, "1": 1 / 3}) for word in ("none", "None", "nil", "absent", "negative")),
        ("none no Absent present", {"0": 3 / 4, "1": 1 / 4}),
        ("none absent present", {"0": 2 / 3, "1": 1 / 3}),
        ("absent 0 positive 1 NA", {"0": 1 / 2, "1": 1 / 2}),
        ("none none large", {"large": 1 / 3, "none": 2 / 3}),
        ("absent absent present", {"absent": 2 / 3, "present": 1 / 3}),
        ("none none", {"none": 1}),
    ],
)
def test_words_for_absent_are_votes(long_table, labels, shares):
    fused = fuse(long_table(votes_on_one_item(labels)), method="mean")
    assert dict(zip(fused.classes, fused.probabilities[""][0], strict=True)) == pytest.approx(shares)
    assert fused.votes[""].items == ["NA"]


@pytest.mark.parametrize("labels", ["1 None 0", "0.3 none", "3 None 2", "True None False", "1 nil"])
def test_none_that_a_program_may_have_written_is_asked_about(long_table, labels):
    with pytest.raises(KneekitError, match=r"line 3: .* can mean absent, or no answer"):
        fuse(long_table(votes_on_one_item(labels)))


def test_none_is_read_beside_the_labels_of_its_own_finding(long_table):
    rows = ["ACL,a,none", "ACL,b,no", "ACL,c,yes", "Effusion,a,none", "Effusion,b,large", "Effusion,c,none"]
    fused = fuse(long_table("finding,source,label,item\n" + "".join(f"{row},1\n" for row in rows)))
    assert [fused.classes[each.argmax()] for each in fused.probabilities.values()] == ["no", "none"]


def test_na_among_named_classes_is_counted_and_a_stray_word_among_yes_and_no_is_refused(long_table):
    assert codes(fuse(long_table(votes_on_one_item("mild mild severe NA"))))[0] == "no-opinion"
    with pytest.raises(KneekitError, match="line 2: 'label' is neither yes, no nor a score"):
        fuse(long_table(votes_on_one_item("yse" + " yes 1 no 0" * 30)))


def test_whole_numbers_are_one_class_however_they_are_typed(long_table):
    fused = fuse(long_table('item,source,label\nx,a,2\nx,b,2.0\nx,c,"02,00"\ny,a,10\ny,b,1E+01\n'))
    assert list(fused.classes) == ["2", "10"]
    assert list(fuse(long_table(votes_on_one_item("-1 -1.0 -0 0 1.50 1.5"))).classes) == ["-1", "0", "1.5"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,source,label\n1,a,0.3\n1,b,1.7\n", r"line 3: 'label' is '1.7'. Among scores, give .* blank.$"),
        ("item,source,label\n1,a,1\n2,a,0\n", "only the source 'a'"),
        ("item,source,label\n1,a,\n1,b,silent\n", "every label is blank"),
        ("item,source,label\n", "every label is blank"),
        ("item,worker,label\n1,a,1\n", "no column 'source'"),
        ("item,source,label\n1,,1\n", "line 2: 'source' is blank"),
        ("StudyInstanceUID,ACL\n1,1\n", "is one source"),
        ("item,source,label\n" + "".join(f"1,{n},w{n}\n" for n in range(60)), "limit is 50"),
    ],
)
def test_bad_long_tables(long_table, text, message):
    with pytest.raises(KneekitError, match=message):
        fuse(long_table(text))


def test_mismatched_studies_ranks_and_overwriting(table):
    first = table("a.csv", [0, 1, 1])
    assert codes(fuse([first, table("b.csv", [1, 1, 0], first=1)])).count("mismatched-studies") == 2
    with pytest.raises(KneekitError, match="shares no study"):
        fuse([first, table("b.csv", [1, 1], first=10)])
    with pytest.raises(KneekitError, match="holds ranks"):
        fuse([first, table("b.csv", [0, 1, 1], sidecar=Sidecar(made_by="predict", values="ranks"))])
    with pytest.raises(KneekitError, match="is the input"):
        fuse([first, first], first)


def test_kappa_and_disagreements(sources, tmp_path):
    _, labels = draw(SCENARIOS["decent"], 200, 2)
    labels[:, :, 1] = 0
    result = agree(sources(labels), tmp_path / "disputes.csv")
    both = labels[~np.isnan(labels[:, [0, 2], 0]).any(1)][:, [0, 2], 0]
    assert result.pairs["ACL"]["0.csv", "2.csv"].kappa == pytest.approx(cohen_kappa_score(*both.T))
    assert (result.kappa["MCL"], codes(result)) == (None, ["one-class"])
    listed = pd.read_csv(tmp_path / "disputes.csv", index_col=0)
    split = np.flatnonzero((labels[..., 0] == 0).any(1) & (labels[..., 0] == 1).any(1))
    assert np.array_equal(listed.loc[[f"1.2.{row}" for row in split]].iloc[:, 1:], labels[split, :, 0], equal_nan=True)
    assert len(listed) == len(split)
    assert read_sidecar(tmp_path / "disputes.csv").made_by == "lab agree"
    assert result.disagreements[0].dissent == 0.5
