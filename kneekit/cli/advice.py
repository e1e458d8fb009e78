"""What to do about each notice, as a command's summary says it. A new ``Code`` needs one line in ``ADVICE``.

The advice is the same for every notice of a code, so it can hold nothing private, and it is never stored.
"""

from kneekit.notices import Code

NOTHING = "Nothing. This is only for your information."

# Codes that share their advice stand together in a summary, which gives it once.
_LOOK = (
    "Look at these images, as with `kneekit qc CACHE --study ID` and the study's ID, and fix or remove any that are "
    "wrong."
)
_EXPORT_AGAIN = "Check that these studies were copied in full. If they were not, export them again."
_KEEP_GEOMETRY = "If you can, export these series again with their orientation, positions and pixel spacing."
_CHECK_SLOT = (
    "Check these stacks in the table from `kneekit scan`. If a slot is wrong, correct it there, and give the table to "
    "`cache` or `predict` as --corrections."
)
_CHECK_SIDE = (
    "Write L or R under 'side' in the table from `kneekit scan`, and give that table to `cache` or `predict` as "
    "--corrections, or to `labels` as --sides."
)
_CHECK_REPORT = "Check that each report belongs to its study, and that the study's side is right."
_FIND_WHY_BLANK = "Find out why these got no scores from the command that made the table, and make it again."
_CHECK_EXPORTS = "Check that the table and the images cover the same period, and that --id-column is right."
_BETTER_MODEL = "If this is common, try a more capable model."
_MORE_VOTES = "Do not rely on the error rates. Add sources or studies, or fuse with --method mean."
_MORE_LABELS = "Treat the figures for these with care, and label more studies of the rarer class if you can."

ADVICE: dict[str, str] = {
    # Files
    Code.NOT_DICOM: NOTHING,
    Code.NOT_MR: NOTHING,
    Code.BAD_FILE: "Copy or export these files again, and then run the command again.",
    Code.FOREIGN_FILE: "Move these files to the folder of their own study, if you want them used.",
    Code.UNLISTED_STUDY: "To use these studies, add a row for each to the table.",
    # Stacks
    Code.SERIES_JOINED: NOTHING,
    Code.LOCALISER: NOTHING,
    Code.STRAY_SLICE: NOTHING,
    Code.DUPLICATE_SLICE: NOTHING,
    Code.GAP: _EXPORT_AGAIN,
    Code.INCOMPLETE: _EXPORT_AGAIN,
    Code.MISPLACED_SLICES: _LOOK,
    Code.PLANE_CONFLICT: _LOOK,
    Code.CONTRAST_CONFLICT: _CHECK_SLOT,
    Code.NO_GEOMETRY: _KEEP_GEOMETRY,
    Code.NO_SPACING: _KEEP_GEOMETRY,
    Code.NO_PLANE: _KEEP_GEOMETRY,
    Code.STRONG_TILT: _LOOK,
    Code.SERIES_TABLE_USED: NOTHING,
    Code.WEIGHTING_ASSUMED: _CHECK_SLOT,
    Code.SUPPRESSION_ASSUMED: _CHECK_SLOT,
    Code.NOT_FOR_SLOTS: NOTHING,
    # Volume lists
    Code.LAYOUT_ASSUMED: _LOOK,
    Code.PLANE_ASSUMED: "If the plane is wrong, give the right one in the volume list's 'plane' column.",
    Code.GEOMETRY_CONFLICT: "Check the file and its row in the volume list, and correct the one that is wrong.",
    Code.FIRST_VOLUME: "To use another volume, save it as a file of its own.",
    Code.MISSING_VOXELS: _LOOK,
    Code.NO_SLOT: "If the model should see these volumes, first check that their rows in the volume list are right.",
    # Studies
    Code.SIDE_UNKNOWN: _CHECK_SIDE,
    Code.SIDE_CONFLICT: _CHECK_SIDE,
    Code.TWO_KNEES: (
        "To use the other knee, set image.knee to left or right, or choose its stacks in the table from `kneekit scan`."
    ),
    Code.MIXED_STUDY: "If these are two visits, export each with a StudyInstanceUID of its own.",
    Code.SLOT_LOST: _EXPORT_AGAIN,
    Code.NOT_A_KNEE: "Look at these studies, and remove any that shows another part of the body.",
    Code.OTHER_BODY_PART: "If a study does show a knee, export it again with a description that says so.",
    Code.CORRECTED: NOTHING,
    Code.UNUSED_CORRECTION: "Check that --corrections was made for this data, and correct or remove these rows.",
    Code.STUDY_FAILED: (
        "Fix the cause that is given for each study, usually by exporting it again, and run the command again."
    ),
    # Pixels
    Code.PADDED: NOTHING,
    Code.WIDE_FIELD: (
        "Check with `kneekit qc` that the crop holds the knee. If it does not, cache with --set image.centre=knee."
    ),
    Code.KNEE_NOT_FOUND: _LOOK,
    Code.NO_CLOSE_UP: NOTHING,
    Code.COARSE_PITCH: "If small tears matter, raise image.size or lower image.crop_mm.",
    Code.SLICES_REPEATED: NOTHING,
    Code.SLABS: NOTHING,
    Code.BLANK_SLICE: _LOOK,
    Code.NO_ANATOMY: _LOOK,
    Code.MIXED_PASSES: _LOOK,
    Code.STACK_LOST: _EXPORT_AGAIN,
    # Caches, training and scoring
    Code.LEFTOVER_STUDY: "Check that this is the right data. To drop a study from a cache, delete its file there.",
    Code.UNLABELLED_STUDY: (
        "If these studies should have labels, check that the label table lists them under the same IDs."
    ),
    Code.UNCACHED_STUDY: "To use these studies, add them to the cache with `kneekit cache`.",
    Code.UNLABELLED_FINDING: (
        "A model learns a finding only from labels of both classes, so check that finding's column."
    ),
    Code.BLANK_ROWS: "If nobody labelled these studies, pass --empty-rows skip.",
    Code.FOLD_BY_UID: "If a patient can have several studies, set train.group_by to a column of patients in --studies.",
    Code.NO_REPORTS: (
        "If the labels were read from the images, there is nothing to do. If they came from reports, pass the table "
        "of reports as --studies."
    ),
    Code.LARGE_GROUP: (
        "Check for a report or a patient ID that unrelated studies share. If there is none, use fewer folds."
    ),
    Code.GROUP_IGNORED: (
        "Make sure that each patient has an ID of their own, or one patient's studies count as unrelated."
    ),
    Code.REPORT_SIDE: _CHECK_REPORT,
    Code.NO_HOLDOUT_SCORE: "Label more studies or use fewer folds, so that each fold has positives and negatives.",
    Code.NO_PAGE: "Run the same command again. It writes the page without training again.",
    Code.REDONE_IN_FP32: NOTHING,
    Code.MEMBERS_SKIPPED: "Treat these scores with care, as only some of the models gave them.",
    Code.HURRIED: "For the full scores, predict again with a larger --time-budget.",
    Code.OUTDATED: "To score these studies again, put them back in the data and run `kneekit predict --update`.",
    Code.UNLIKE_TRAINING: "Treat these scores with care, and check that the studies are complete knee examinations.",
    Code.SCANNER_SHIFT: (
        "Measure the model on labelled studies from this source with `kneekit evaluate` before you rely on it."
    ),
    Code.IN_SAMPLE: (
        "For fair scores of these studies, use the out-of-fold predictions of a package trained with --fold all."
    ),
    Code.ADDENDUM: NOTHING,
    Code.UNUSED_COLUMN: "Check that you do not need these columns.",
    Code.UNUSED_SHEET: "If the other sheets hold rows that you need, move those to the sheet that is read.",
    Code.COPIED_TABLE: NOTHING,
    Code.DERIVED_TRUTH: "To measure accuracy, give --truth labels that a person read from the images.",
    Code.UNSCORED_STUDY: "If these studies should count, score them too. Until then, the figures leave them out.",
    Code.UNKNOWN_STUDY: "If these studies should be there, check that their IDs are written alike in both places.",
    Code.UNSCORED_FINDING: "To measure these findings, give them scores, and truth with both positives and negatives.",
    Code.BLANK_SCORE: _FIND_WHY_BLANK,
    Code.FILLED_ROW: _FIND_WHY_BLANK,
    Code.PARTIAL_INPUT: (
        "Check that the inputs have the same studies and findings. A package has every study only with --fold all."
    ),
    Code.TAUGHT_HOLDOUT: "Measure this package on a test set that none of the models has seen.",
    Code.PARTIAL_WEIGHTS: "Check that model.weights was made for the architecture in model.encoder.",
    Code.NORMALISATION_ASSUMED: (
        "Set model.mean and model.std to the values that the weights were trained with, on a scale of 0 to 1."
    ),
    Code.RANDOM_ENCODER: (
        "To fine-tune, set model.weights, or use an encoder that has pretrained weights. To learn from scratch, check "
        "that train.encoder_rate is high enough."
    ),
    Code.OWN_WEIGHTS: (
        "Make the encoder load weights only if spec.pretrained is true, rebuild its wheel and bundle again. You need "
        "not train again."
    ),
    Code.UNUSED_SETTING: "Remove the setting from the recipe, or choose an encoder that can apply it.",
    Code.NOT_EXPORTED: "For faster prediction on a CPU, fix the cause that is given and run `kneekit export`.",
    Code.MIXED_PRECISION: NOTHING,
    Code.FEATURES_NOT_REUSED: "The result is the same. If training is slow, free some space on the package's disk.",
    Code.PARTLY_SOLVED: "To learn from all the studies, set model.head to another head.",
    Code.GPU_SKIPPED: "To use this GPU, install a build of torch that suits it and its driver.",
    Code.OUT_OF_MEMORY: NOTHING,
    Code.SAME_SCAN: "If a scan was exported twice by mistake, remove one of the copies.",
    # Splits, evaluation and calibration
    Code.TEST_SET: NOTHING,
    Code.NO_FOLD: "Run `kneekit split` again, which gives new studies a fold and moves no other.",
    Code.RELATED_STUDY: NOTHING,
    Code.RANKS: "For these figures, predict again with --combine probability.",
    Code.NO_THRESHOLD: "Label more studies, or give the threshold yourself, as in --threshold 0.3.",
    Code.UNCALIBRATED: "Until the cause is fixed, use these scores only to put studies in order, and not as risks.",
    Code.CALIBRATED_ON: NOTHING,
    # Outputs
    Code.EARLIER_KEPT: (
        "Check why this run gave less than the earlier one. An unfinished copy of the data is a common cause."
    ),
    Code.SET_ASIDE: "Nothing was lost. Delete what was moved aside once you are sure that you do not need it.",
    # Linking
    Code.UNMATCHED_ROW: _CHECK_EXPORTS,
    Code.UNMATCHED_STUDY: _CHECK_EXPORTS,
    Code.AMBIGUOUS: "Remove the repeated rows or studies, so that each row belongs to one study, and link again.",
    Code.KEY_CONFLICT: "Check these rows against the hospital's records, as they may belong to other patients.",
    # Reports
    Code.EMPTY_REPORT: "Fill in these reports, or check that --report-column names the right column.",
    Code.REPORT_TOO_LONG: "Check that the cell holds one report, and shorten it.",
    Code.UNKNOWN_LANGUAGE: (
        "Add a --lexicon for the language, or read these reports with `kneekit labels --reader llm`."
    ),
    Code.NOTHING_READ: "Read one with `kneekit explain`. If the reader misses its words, add them with --lexicon.",
    Code.GARBLED_REPORT: "Export these reports again, as UTF-8.",
    Code.CUT_REPORT: "Export these reports again in full.",
    Code.TWO_KNEE_REPORT: (
        "Check that the right half was read. `kneekit labels --sides` takes the knee that was scanned."
    ),
    Code.OTHER_KNEE_REPORT: _CHECK_REPORT,
    Code.EXTRACTOR_FAILED: "Fix your extractor at the place that is named, and run the command again.",
    # Language models
    Code.ANSWER_FAILED: (
        "Run the same command again. The answers that were saved in the journal are not asked for twice."
    ),
    Code.QUOTE_NOT_FOUND: _BETTER_MODEL,
    Code.CONTRADICTION: _BETTER_MODEL,
    Code.SLICE_NOT_SENT: _BETTER_MODEL,
    Code.SLICES_LEFT_OUT: "To send every slice, build a cache with --recipe windows.",
    Code.JOURNAL_DAMAGED: NOTHING,
    Code.MIXED_MODELS: "If one model must make all the labels, give its exact name as --model.",
    # Review
    Code.NOT_QUEUED: NOTHING,
    Code.REDUCED_PICTURES: "For larger or more pictures, lower --limit or raise --max-mb.",
    # The lab
    Code.SWAPPED: "Do not use this model. Train again with a lower --lam.",
    Code.COLLAPSED: "Do not use this model. Train for longer, or with a lower --lam.",
    Code.RATE_AT_LIMIT: "Check whether this source is any better than chance, and leave it out if it is not.",
    Code.RATES_NOT_LEARNED: "For the sources' error rates, train for more epochs.",
    Code.DEPENDENT_SOURCES: "Keep one source of each kind, or give annotated studies to `kneekit lab fuse --truth`.",
    Code.TOO_FEW: _MORE_VOTES,
    Code.NOT_CONVERGED: _MORE_VOTES,
    Code.MISMATCHED_STUDIES: "Check that the tables were made for the same studies, and write their IDs alike.",
    Code.ONE_CLASS: _MORE_LABELS,
    Code.RARE_CLASS: _MORE_LABELS,
    Code.REPEATED_LABEL: "If a source labelled an item twice by mistake, keep one of the rows.",
    Code.SIMILAR_NAMES: "If these names mean the same thing, spell them alike.",
    Code.NO_OPINION: "To fill these cells, add a source that labels them.",
    Code.TIE: "To settle these cells, add another source, or have a person label them.",
    Code.UNUSED_TRUTH: "To learn from the annotations, fuse with --method stack, and give enough of both classes.",
    Code.COPIED_ANNOTATIONS: "Make the table again without the annotations, or judge it on other studies.",
    Code.UNFILLED_CELLS: "Fill in the rest of the worklist, and compare again.",
    Code.ALREADY_ANNOTATED: NOTHING,
}

ADVISE_THEMSELVES = frozenset(
    {
        Code.PLANE_ASSUMED,
        Code.FIRST_VOLUME,
        Code.COARSE_PITCH,
        Code.NO_PAGE,
        Code.PARTLY_SOLVED,
        Code.NO_FOLD,
        Code.REPORT_TOO_LONG,
        Code.GARBLED_REPORT,
        Code.CUT_REPORT,
        Code.SLICES_LEFT_OUT,
        Code.REDUCED_PICTURES,
    }
)
"""Every notice of these codes says what to do in its own text, so a summary does not say it again."""
