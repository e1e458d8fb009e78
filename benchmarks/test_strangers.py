"""How often ``predict`` says ``unlike-training``, on phantoms. The limits were chosen with seed 0."""

import kneekit
from kneekit.notices import Code
from tests.strangers import KINDS, write_strangers

TRAINING_STUDIES = (100, 300)
FRESH_STUDIES, STRANGERS_OF_A_KIND = 300, 30


def _cached(data):
    cache = data.with_name(f"{data.name}-cache")
    kneekit.build_cache(data, cache, recipe="tiny", workers=1)
    return cache


def _shares_flagged(root):
    """By the number of studies in the corpus, a fifth of which are held out, and by the kind of study."""
    kneekit.synthesise(root / "data", max(TRAINING_STUDIES), test_studies=0, seed=1, workers=1)
    write_strangers(root, ["fresh"], FRESH_STUDIES, 2)
    write_strangers(root, [kind for kind in KINDS if kind != "fresh"], STRANGERS_OF_A_KIND, 3)
    training, caches = kneekit.open_cache(_cached(root / "data")), {kind: _cached(root / kind) for kind in KINDS}
    shares = {}
    for count in TRAINING_STUDIES:
        package, cache = root / f"package-{count}", training.only(list(training)[:count])
        kneekit.train(cache, package, labels=root / "data/truth.csv", overrides=["train.epochs=1"], device="cpu")
        for kind, cache in caches.items():
            tally = kneekit.predict(cache, package, device="cpu").tally
            codes = [notice.code for notice in tally.notices]
            shares[count, kind] = codes.count(Code.UNLIKE_TRAINING) / len(tally.status)
            assert (Code.SCANNER_SHIFT in codes) == (kind != "fresh"), (count, kind)
    return shares


def test_strangers_are_flagged_and_fresh_studies_are_not(benchmark, figures, tmp_path):
    shares = benchmark.pedantic(_shares_flagged, (tmp_path,))
    figures(**{f"{kind}_after_{count}": share for (count, kind), share in shares.items()})
    for (count, kind), share in shares.items():
        assert share < 0.02 if kind == "fresh" else share >= 0.9, (count, kind)
