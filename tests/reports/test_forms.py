"""What only looks like a form, and addenda that name no structure, in the nine languages. All is model-written."""

import pytest

from kneekit.reports import read_report


def states(text):
    return {finding: reading.state for finding, reading in read_report(text).items() if reading.state != "silent"}


@pytest.mark.parametrize(
    ("sentence", "neighbours", "opposites"),
    [
        ("Tear of the [{}] of the medial meniscus.", "posterior horn/body", "anterior horn/posterior horn"),
        ("Medial meniscus tear [{}].", "posterior horn / root", "anterior horn/body/posterior horn"),
        ("Rotura del menisco interno [{}].", "cuerno posterior/cuerpo", "cuerno anterior/cuerno posterior"),
        ("Déchirure du ménisque médial [{}].", "corne postérieure/segment moyen", "corne antérieure/corne postérieure"),
        ("Riss des Innenmeniskus [{}].", "Hinterhorn/Pars intermedia", "Vorderhorn/Hinterhorn"),
        ("Scheur van de mediale meniscus [{}].", "achterhoorn/corpus", "voorhoorn/achterhoorn"),
        ("Medial menisküste [{}] yırtık.", "arka boynuz/gövde", "ön boynuz/arka boynuz"),
        ("Ruptura medijalnog meniska [{}].", "stražnji rog/tijelo", "prednji rog/stražnji rog"),
        ("Ρήξη του έσω μηνίσκου [{}].", "οπίσθιο κέρας/σώμα", "πρόσθιο κέρας/οπίσθιο κέρας"),
        ("Руптура на медиалния менискус [{}].", "заден рог/тяло", "преден рог/заден рог"),
    ],
)
def test_neighbouring_parts_in_brackets_are_a_place_and_opposite_ones_a_choice(sentence, neighbours, opposites):
    assert states(sentence.format(neighbours)) == {"Medial Meniscus": "present"}
    assert states(sentence.format(opposites)) == {}


@pytest.mark.parametrize(
    "text",
    [
        "Tear of the [posterior horn/body] of the [medial/lateral] meniscus.",
        "Medial meniscus: [torn horn/intact body].",
        "Tear of the [medial root/lateral root].",
    ],
)
def test_parts_in_brackets_do_not_hide_an_open_choice(text):
    assert states(text) == {}


LISTS = [
    ("ACL intact", "Large effusion", "ACL torn", "Effusion", "Fracture"),
    ("LCA íntegro", "Derrame abundante", "LCA roto", "Derrame", "Fractura"),
    ("LCA intact", "Épanchement abondant", "LCA rompu", "Épanchement", "Fracture"),
    ("VKB intakt", "Großer Erguss", "VKB rupturiert", "Erguss", "Fraktur"),
    ("VKB intact", "Forse hydrops", "VKB gescheurd", "Hydrops", "Fractuur"),
    ("ÖÇB sağlam", "Belirgin efüzyon", "ÖÇB yırtık", "Efüzyon", "Kırık"),
    ("Prednji križni ligament intaktan", "Obilan izljev", "Ruptura prednjeg križnog ligamenta", "Izljev", "Prijelom"),
    ("Πρόσθιος χιαστός ακέραιος", "Μεγάλη αρθρική συλλογή", "Ρήξη προσθίου χιαστού", "Υμενίτιδα", "Κάταγμα"),
    ("Предна кръстна връзка интактна", "Голям излив", "Руптура на предна кръстна връзка", "Излив", "Фрактура"),
]


@pytest.mark.parametrize(("intact", "effusion", "torn", "label", "other_label"), LISTS)
def test_squares_are_bullets_before_statements_and_boxes_before_choices(intact, effusion, torn, label, other_label):
    assert states(f"□ {intact}\n□ {effusion}") == {"ACL": "absent", "Effusion": "present"}
    assert states(f"□ {torn}.\n□ {effusion}.") == {"ACL": "present", "Effusion": "present"}
    assert states(f"□ {intact}.\n□ {torn}.\n□ {effusion}.") == {}
    assert states(f"□ {label}.\n□ {other_label}.") == {}
    assert states(f"☐ {intact}\n☐ {effusion}") == {}
    assert states(f"■ {intact}\n□ {effusion}") == {"ACL": "absent"}


@pytest.mark.parametrize(
    "text",
    [
        "□ Small effusion.\n□ Large effusion.",
        "□ Normal study.\n□ Complete ACL tear.\n□ Large effusion.",
        "□ Menisci normal\n□ Large medial meniscus tear",
        "□ Complete ACL tear\n□ Large effusion",
        "□ No fracture □ Large effusion",
        "□ No fracture\n□ Effusion\n□ ACL tear",
    ],
)
def test_squares_that_may_be_an_unticked_form_assert_nothing(text):
    assert states(text) == {}


def test_a_typed_cross_shows_that_squares_are_boxes():
    assert states("x Synovitis\n□ No fracture\n□ Large effusion") == {"Synovitis": "present"}


@pytest.mark.parametrize(
    ("report", "denial"),
    [
        ("ACL tear. Addendum:", "No tear"),
        ("Rotura del LCA. Adenda:", "No hay rotura"),
        ("Rupture du LCA. Rectificatif :", "Pas de rupture"),
        ("VKB-Ruptur. Nachtrag:", "Keine Ruptur"),
        ("Ruptuur van de VKB. Correctie:", "Geen ruptuur"),
        ("ÖÇB yırtığı. Düzeltme:", "Yırtık izlenmedi"),
        ("Ruptura prednjeg križnog ligamenta. Ispravak:", "Nema rupture"),
        ("Ρήξη προσθίου χιαστού. Διόρθωση:", "Δεν παρατηρείται ρήξη"),
        ("Руптура на предната кръстна връзка. Корекция:", "Няма руптура"),
    ],
)
def test_an_addendum_that_denies_a_tear_denies_the_one_that_was_reported(report, denial):
    text = f"{report} {denial}."
    assert states(text) == {"ACL": "absent"}
    assert [text[slice(*mention.span)] for mention in read_report(text)["ACL"].mentions] == [denial]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ACL tear. Large effusion. Addendum: No tear.", {"ACL": "absent", "Effusion": "present"}),
        ("ACL tear. Addendum: No other tear.", {"ACL": "present"}),
        ("ACL tear. Addendum: No tear of the PCL.", {"ACL": "present"}),
        ("ACL tear. Medial meniscus tear. Large effusion. Addendum: No tear.", {"Effusion": "present"}),
        ("ACL tear. Large effusion. Addendum: The tear was reported in error.", {"Effusion": "present"}),
    ],
)
def test_what_a_bare_denial_in_an_addendum_leaves(text, expected):
    assert states(text) == expected
