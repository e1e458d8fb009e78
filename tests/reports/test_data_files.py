"""Users' lexicons and score tables."""

import re
from pathlib import Path

import pytest

from kneekit.reports import ReportError, load_lexicon, load_scores, read_report
from kneekit.reports.lexicons.lexicon import Lexicon
from kneekit.reports.lexicons.patterns import spellings
from kneekit.reports.lexicons.tags import TAGS
from kneekit.reports.scores import BUILT_IN_SCORES

MANUAL = (Path(__file__).parents[2] / "docs/reference/lexicons.md").read_text(encoding="utf-8")


def saved(tmp_path, text):
    path = tmp_path / "mine.toml"
    path.write_text(text, encoding="utf-8")
    return path


def test_the_manuals_tenth_language_needs_no_code(tmp_path):
    text = "Rottura del menisco mediale. Legamento crociato anteriore integro, senza versamento."
    assert read_report(text).notices[0].code == "unknown-language"
    italian = re.search(r'```toml\n(language = "it".*?)```', MANUAL, re.DOTALL)[1]
    reading = read_report(text, lexicon=load_lexicon([saved(tmp_path, italian)]))
    assert [reading[name].state for name in ("Medial Meniscus", "ACL", "Effusion")] == ["present", "absent", "absent"]


def test_the_manual_names_every_tag():
    assert [tag for tag in TAGS if f"`{tag}`" not in MANUAL] == []


def test_a_users_term_replaces_the_built_in_one_of_its_language(tmp_path):
    lexicon = load_lexicon([saved(tmp_path, 'language = "en"\n[terms]\nsmall = ["significant"]')])
    assert read_report("Significant effusion.", lexicon=lexicon)["Effusion"].state == "minor"
    assert read_report("Significant effusion.")["Effusion"].state == "present"


def test_the_notation_of_terms():
    assert spellings("Re-(T|t)ör(n|)*", {"ö": "oe"}) == {
        (*first, f"{glued}{stem}*")
        for stem in ("tor", "torn", "toer", "toern")
        for first, glued in ((["re"], ""), ([], "re"))
    }


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ('[terms]\ntaer = ["rip"]', "'taer' is not a tag. Did you mean 'tear'"),
        ('[terms]\ntear = ["r*"]', "too many words"),
        ('[terms]\ntear = ["(rip"]', "brackets"),
        ('[terms]\ntear = ["*rip"]', "between two stars"),
        ('[terms]\ntear = [""]', "has no word"),
        (f'[terms]\ntear = ["{"(a|b)" * 40}"]', "over 2000 spellings"),
        ('[terms]\ntear = ["rip"]\nsprain = ["RIP"]', "under both 'tear' and 'sprain'"),
        ('[terms]\ntear = "rip"', "terms.tear: Input should be a valid list"),
        ("[words]", "terms: Field required"),
        ("[terms", "is not TOML"),
    ],
)
def test_a_faulty_lexicon_is_refused_with_its_fault(tmp_path, body, complaint):
    with pytest.raises(ReportError, match=rf"mine\.toml.*{re.escape(complaint)}"):
        Lexicon([saved(tmp_path, f'language = "xx"\n{body}')])


def test_a_users_score_table_decides(tmp_path):
    table = BUILT_IN_SCORES.read_text().replace('state = "minor", score = 0.42', 'state = "present", score = 0.61')
    reading = read_report("Small effusion.", scores=load_scores(saved(tmp_path, table)))["Effusion"]
    assert (reading.state, reading.score, reading.rule) == ("present", 0.61, "small")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("score = 0.42", "score = 42", "less than or equal to 1"),
        (", score = 0.42", "", "has no score"),
        ('when = "trace"', 'when = "traec"', "Did you mean 'trace"),
        ('yields_to = ["small", "trace"', 'yields_to = ["smal", "trace"', "Did you mean 'small'"),
        ("Fracture = 0.07", "", "give Fracture one score"),
        ('findings = ["MCL"]', 'findings = ["LCL"]', "'LCL' is not a finding"),
    ],
)
def test_a_faulty_score_table_is_refused_with_its_fault(tmp_path, old, new, complaint):
    with pytest.raises(ReportError, match=re.escape(complaint)):
        load_scores(saved(tmp_path, BUILT_IN_SCORES.read_text().replace(old, new)))


@pytest.mark.parametrize("language", ["it", "IT", " it ", "it-IT", "it_CH", "ITA", "Italian", "italiano"])
def test_a_language_is_known_however_its_code_is_written(tmp_path, language):
    (tmp_path / "it.toml").write_text(f'language = "{language}"\n[terms]\neffusion = ["versament*"]\nnot = ["nessun*"]')
    assert (
        read_report("Nessun versamento nel ginocchio.", lexicon=Lexicon([tmp_path / "it.toml"]))["Effusion"].state
        == "absent"
    )
