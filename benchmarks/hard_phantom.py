"""The hard phantom, and the settings at which a CPU trains on it in two minutes. They were chosen with seed 0."""

import kneekit

TRAIN_STUDIES, TEST_STUDIES = 400, 200


def make_corpus(root, seed, workers=None):
    """Write the corpus, and return its right answers. Every training study is annotated in ``train.csv``."""
    return kneekit.synthesise(
        root,
        TRAIN_STUDIES,
        test_studies=TEST_STUDIES,
        annotated=TRAIN_STUDIES,
        seed=seed,
        lesions="hard",
        workers=workers,
    )
