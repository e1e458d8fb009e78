from collections import Counter

from kneekit.notices import Code
from kneekit.scoring.folds import assign_folds
from tests.support import codes

UIDS = [f"1.2.{number}" for number in range(500)]
REPORTS = {uid: f"report {uid}" for uid in UIDS}


def test_folds_are_even_and_depend_on_no_other_study():
    fold = assign_folds(UIDS, {"report": REPORTS}, 5).fold
    assert all(75 < size < 125 for size in Counter(fold.values()).values()) and len(set(fold.values())) == 5
    assert assign_folds(UIDS[:50:-1], {"report": REPORTS}, 5).fold.items() <= fold.items()


def test_a_chain_of_shared_reports_and_patients_stays_together():
    reports = REPORTS | {uid: f"pair {place // 2}{' ' * (place % 2)}" for place, uid in enumerate(UIDS[:20])}
    patients = {uid: f"patient {(place + 1) // 2}" for place, uid in enumerate(UIDS[:20])}
    fold = assign_folds(UIDS, {"report": reports, "patient": patients}, 5).fold
    assert len({fold[uid] for uid in UIDS[:20]}) == 1


def test_empty_reports_group_nothing_and_are_counted():
    folds = assign_folds(UIDS[:40], {"report": dict.fromkeys(UIDS[:10], " \n")}, 5)
    assert len({folds.fold[uid] for uid in UIDS[:10]}) > 1
    assert codes(folds.notices) == [Code.FOLD_BY_UID] * 40


def test_a_placeholder_patient_is_reported_and_not_used():
    folds = assign_folds(UIDS, {"report": REPORTS, "patient": dict.fromkeys(UIDS, "ANON")}, 5)
    assert (folds.fold, codes(folds.notices)) == (assign_folds(UIDS, {"report": REPORTS}, 5).fold, [Code.GROUP_IGNORED])


def test_a_chain_that_outgrows_a_fold_is_reported():
    reports = REPORTS | dict.fromkeys(UIDS[:400:4], "Normal.")
    patients = {uid: str(place // 4) for place, uid in enumerate(UIDS)}
    assert codes(assign_folds(UIDS, {"report": reports, "patient": patients}, 5).notices) == [Code.LARGE_GROUP]
