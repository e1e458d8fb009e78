"""Notices: every fallback has a stable code, is counted, and reaches the command's summary.

``docs/reference/notices.md`` explains each code, and ``kneekit.cli.advice`` says what to do about it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import PurePath


class Code(StrEnum):
    """What a notice is about. Codes are stored in caches and sidecars, so their values never change."""

    # Files
    NOT_DICOM = "not-dicom"
    NOT_MR = "not-mr"
    BAD_FILE = "bad-file"
    FOREIGN_FILE = "foreign-file"
    UNLISTED_STUDY = "unlisted-study"
    # Stacks
    SERIES_JOINED = "series-joined"
    LOCALISER = "localiser"
    STRAY_SLICE = "stray-slice"
    DUPLICATE_SLICE = "duplicate-slice"
    GAP = "gap"
    INCOMPLETE = "incomplete"
    MISPLACED_SLICES = "misplaced-slices"
    PLANE_CONFLICT = "plane-conflict"
    CONTRAST_CONFLICT = "contrast-conflict"
    NO_GEOMETRY = "no-geometry"
    NO_SPACING = "no-spacing"
    NO_PLANE = "no-plane"
    STRONG_TILT = "strong-tilt"
    SERIES_TABLE_USED = "series-table-used"
    WEIGHTING_ASSUMED = "weighting-assumed"
    SUPPRESSION_ASSUMED = "suppression-assumed"
    NOT_FOR_SLOTS = "not-for-slots"
    # Volume lists
    LAYOUT_ASSUMED = "layout-assumed"
    PLANE_ASSUMED = "plane-assumed"
    GEOMETRY_CONFLICT = "geometry-conflict"
    FIRST_VOLUME = "first-volume"
    MISSING_VOXELS = "missing-voxels"
    NO_SLOT = "no-slot"
    # Studies
    SIDE_UNKNOWN = "side-unknown"
    SIDE_CONFLICT = "side-conflict"
    TWO_KNEES = "two-knees"
    MIXED_STUDY = "mixed-study"
    SLOT_LOST = "slot-lost"
    NOT_A_KNEE = "not-a-knee"
    OTHER_BODY_PART = "other-body-part"
    CORRECTED = "corrected"
    UNUSED_CORRECTION = "unused-correction"
    STUDY_FAILED = "study-failed"
    # Pixels
    PADDED = "padded"
    WIDE_FIELD = "wide-field"
    KNEE_NOT_FOUND = "knee-not-found"
    NO_CLOSE_UP = "no-close-up"
    COARSE_PITCH = "coarse-pitch"
    SLICES_REPEATED = "slices-repeated"
    SLABS = "slabs"
    BLANK_SLICE = "blank-slice"
    NO_ANATOMY = "no-anatomy"
    MIXED_PASSES = "mixed-passes"
    STACK_LOST = "stack-lost"
    # Caches, training and scoring
    LEFTOVER_STUDY = "leftover-study"
    UNLABELLED_STUDY = "unlabelled-study"
    UNCACHED_STUDY = "uncached-study"
    UNLABELLED_FINDING = "unlabelled-finding"
    BLANK_ROWS = "blank-rows"
    FOLD_BY_UID = "fold-by-uid"
    NO_REPORTS = "no-reports"
    LARGE_GROUP = "large-group"
    GROUP_IGNORED = "group-ignored"
    REPORT_SIDE = "report-side"
    NO_HOLDOUT_SCORE = "no-holdout-score"
    NO_PAGE = "no-page"
    REDONE_IN_FP32 = "redone-in-fp32"
    MEMBERS_SKIPPED = "members-skipped"
    HURRIED = "hurried"
    OUTDATED = "outdated"
    UNLIKE_TRAINING = "unlike-training"
    SCANNER_SHIFT = "scanner-shift"
    IN_SAMPLE = "in-sample"
    ADDENDUM = "addendum"
    UNUSED_COLUMN = "unused-column"
    UNUSED_SHEET = "unused-sheet"
    COPIED_TABLE = "copied-table"
    DERIVED_TRUTH = "derived-truth"
    UNSCORED_STUDY = "unscored-study"
    UNKNOWN_STUDY = "unknown-study"
    UNSCORED_FINDING = "unscored-finding"
    BLANK_SCORE = "blank-score"
    FILLED_ROW = "filled-row"
    PARTIAL_INPUT = "partial-input"
    TAUGHT_HOLDOUT = "taught-holdout"
    PARTIAL_WEIGHTS = "partial-weights"
    NORMALISATION_ASSUMED = "normalisation-assumed"
    RANDOM_ENCODER = "random-encoder"
    OWN_WEIGHTS = "own-weights"
    UNUSED_SETTING = "unused-setting"
    NOT_EXPORTED = "not-exported"
    MIXED_PRECISION = "mixed-precision"
    FEATURES_NOT_REUSED = "features-not-reused"
    PARTLY_SOLVED = "partly-solved"
    GPU_SKIPPED = "gpu-skipped"
    OUT_OF_MEMORY = "out-of-memory"
    SAME_SCAN = "same-scan"
    # Splits, evaluation and calibration
    TEST_SET = "test-set"
    NO_FOLD = "no-fold"
    RELATED_STUDY = "related-study"
    RANKS = "ranks"
    NO_THRESHOLD = "no-threshold"
    UNCALIBRATED = "uncalibrated"
    CALIBRATED_ON = "calibrated-on"
    # Outputs
    EARLIER_KEPT = "earlier-kept"
    SET_ASIDE = "set-aside"
    # Linking
    UNMATCHED_ROW = "unmatched-row"
    UNMATCHED_STUDY = "unmatched-study"
    AMBIGUOUS = "ambiguous"
    KEY_CONFLICT = "key-conflict"
    # Reports
    EMPTY_REPORT = "empty-report"
    REPORT_TOO_LONG = "report-too-long"
    UNKNOWN_LANGUAGE = "unknown-language"
    NOTHING_READ = "nothing-read"
    GARBLED_REPORT = "garbled-report"
    CUT_REPORT = "cut-report"
    TWO_KNEE_REPORT = "two-knee-report"
    OTHER_KNEE_REPORT = "other-knee-report"
    EXTRACTOR_FAILED = "extractor-failed"
    # Language models
    ANSWER_FAILED = "answer-failed"
    QUOTE_NOT_FOUND = "quote-not-found"
    CONTRADICTION = "answer-contradicts-itself"
    SLICE_NOT_SENT = "slice-not-sent"
    SLICES_LEFT_OUT = "slices-left-out"
    JOURNAL_DAMAGED = "journal-damaged"
    MIXED_MODELS = "mixed-models"
    # Review
    NOT_QUEUED = "not-queued"
    REDUCED_PICTURES = "reduced-pictures"
    # The lab
    SWAPPED = "swapped"
    COLLAPSED = "collapsed"
    RATE_AT_LIMIT = "rate-at-limit"
    RATES_NOT_LEARNED = "rates-not-learned"
    DEPENDENT_SOURCES = "dependent-sources"
    TOO_FEW = "too-few"
    NOT_CONVERGED = "not-converged"
    MISMATCHED_STUDIES = "mismatched-studies"
    ONE_CLASS = "one-class"
    RARE_CLASS = "rare-class"
    REPEATED_LABEL = "repeated-label"
    SIMILAR_NAMES = "similar-names"
    NO_OPINION = "no-opinion"
    TIE = "tie"
    UNUSED_TRUTH = "unused-truth"
    COPIED_ANNOTATIONS = "copied-annotations"
    UNFILLED_CELLS = "unfilled-cells"
    ALREADY_ANNOTATED = "already-annotated"


_DEGRADING = frozenset(
    {
        Code.BAD_FILE,
        Code.STACK_LOST,
        Code.GAP,
        Code.INCOMPLETE,
        Code.MISPLACED_SLICES,
        Code.PLANE_CONFLICT,
        Code.MIXED_STUDY,
        Code.SLOT_LOST,
        Code.NO_ANATOMY,
        Code.MIXED_PASSES,
        Code.BLANK_SLICE,
        Code.WIDE_FIELD,
        Code.NO_GEOMETRY,
        Code.NO_SPACING,
        Code.GEOMETRY_CONFLICT,
        Code.NOT_A_KNEE,
        Code.OTHER_BODY_PART,
        Code.MEMBERS_SKIPPED,
        Code.HURRIED,
        Code.OUTDATED,
        Code.UNLIKE_TRAINING,
    }
)


@dataclass(frozen=True, slots=True)
class Notice:
    """One fallback or doubt: its code, what happened, and the study, stack or file that it concerns."""

    code: str
    detail: str
    where: str = ""
    private: str = ""
    """What could name a person: a path, an accession number, or a library's or a server's own words. It is shown
    on the terminal and never stored, so ``detail`` must hold none of these."""

    def __str__(self) -> str:
        said = f"{self.detail} ({self.private})" if self.private else self.detail
        return f"{self.where}: {said}" if self.where else said

    def of_study(self, uid: str) -> "Notice":
        """If it is about a stack, whose id says nothing of its study, the notice with that study named on screen."""
        study = f"in study {uid}"
        if self.where in ("", uid) or PurePath(self.where).is_absolute() or self.private.startswith(study):
            return self
        return replace(self, private=f"{study}; {self.private}" if self.private else study)

    def shareable(self, study: str = "") -> "Notice":
        """The notice as it may be stored: without its private part, and with ``study`` in place of a file's path."""
        return Notice(self.code, self.detail, study if PurePath(self.where).is_absolute() else self.where)


class Status(StrEnum):
    """What became of a study."""

    OK = "ok"
    SIDE_UNKNOWN = "side unknown"
    DEGRADED = "degraded"
    """Used, but with a file, a stack, its geometry or some of the reading lost, or unlike a model's training set."""
    FAILED = "failed"

    def is_worse_than(self, other: "Status") -> bool:
        """The statuses stand above from best to worst."""
        return list(Status).index(self) > list(Status).index(other)

    @classmethod
    def of(cls, notices: Iterable[Notice]) -> "Status":
        """The worst status that a study's notices call for."""
        codes = {notice.code for notice in notices}
        if Code.STUDY_FAILED in codes:
            return cls.FAILED
        if codes & _DEGRADING:
            return cls.DEGRADED
        return cls.SIDE_UNKNOWN if Code.SIDE_UNKNOWN in codes else cls.OK


_SLICES_MISSING = "some slices seem to be missing, so the study may be incompletely copied"
# The notices of files and stacks give bytes and millimetres, and one study can have dozens.
_IN_PLAIN_WORDS: dict[str, str] = {
    Code.BAD_FILE: "some of its files cannot be read",
    Code.GAP: _SLICES_MISSING,
    Code.INCOMPLETE: _SLICES_MISSING,
    Code.MISPLACED_SLICES: "some slices are unevenly spaced or out of line",
    Code.STACK_LOST: "a series is missing, blank or unreadable",
    Code.SLOT_LOST: "a series that the model needs could not be used",
    Code.BLANK_SLICE: "some slices are blank",
    Code.WIDE_FIELD: "the images are so wide that the knee may have been missed",
}


def plain_reasons(uid: str, notices: Iterable[Notice]) -> list[str]:
    """Why a study is not ``ok``, for a reader who did not run the command: one short clause for each kind of fault."""
    reasons: dict[str, str] = {}
    for notice in notices:
        if Status.of([notice]) is not Status.OK:
            is_plain = notice.code == Code.INCOMPLETE and notice.where == uid  # it is not about a stack's slices
            words = notice.detail if is_plain else _IN_PLAIN_WORDS.get(notice.code, notice.detail)
            reasons.setdefault(notice.code, words)
    if _SLICES_MISSING in reasons.values():  # these follow from it
        reasons = {code: own for code, own in reasons.items() if code not in (Code.MISPLACED_SLICES, Code.SLOT_LOST)}
    return list(dict.fromkeys(reasons.values()))


def shows_another_part(notices: Iterable[Notice]) -> bool:
    """Whether a study is known to be no knee. It is then neither trained on nor scored."""
    return any(notice.code == Code.OTHER_BODY_PART for notice in notices)


def by_code(notices: Iterable[Notice]) -> dict[str, list[Notice]]:
    """Notices grouped by code, the commonest first."""
    groups: dict[str, list[Notice]] = {}
    for notice in notices:
        groups.setdefault(str(notice.code), []).append(notice)
    return dict(sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])))
