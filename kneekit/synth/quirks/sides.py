"""Which knee it is: tags, words and positions that agree, disagree or say nothing."""

from copy import deepcopy

from kneekit.synth.answers import FlagRule
from kneekit.synth.plan import AXIAL_FS, Image, StudyPlan, opposite
from kneekit.synth.quirks.quirk import Change, Quirk, all_of, setting, tags
from kneekit.vocabulary import Side

MISLEADING_X_MM = -4.0  # on the other knee's side of the midline, and too near it to be evidence
NEAR_MIDLINE_X_MM = 38.0  # the centre tells the side, while the first pixel of a coronal slice is across the midline
KNEES_APART_MM = 215.0

# Left, right, and the character set in which that country's scanners write them, by its DICOM and its Python name.
WORDS = {
    "en": ("LEFT KNEE", "RIGHT KNEE", "ISO_IR 100", "latin_1"),
    "es": ("RODILLA IZQUIERDA", "RODILLA DERECHA", "ISO_IR 100", "latin_1"),
    "tr": ("SOL DİZ", "SAĞ DİZ", "ISO_IR 148", "iso8859_9"),
    "hr": ("lijevo koljeno", "desno koljeno", "ISO_IR 101", "iso8859_2"),
    "el": ("ΑΡΙΣΤΕΡΟ ΓΟΝΑΤΟ", "ΔΕΞΙ ΓΟΝΑΤΟ", "ISO_IR 126", "iso8859_7"),
    "de": ("Knie links", "Knie rechts", "ISO_IR 100", "latin_1"),
    "bg": ("ляво коляно", "дясно коляно", "ISO_IR 144", "iso8859_5"),
    "nl": ("linker knie", "rechter knie", "ISO_IR 192", "utf_8"),
    "fr": ("genou gauche", "genou droit", "ISO_IR 100", "latin_1"),
}


def _at(x_mm: float, *, tagged: bool) -> Change:
    def apply(plan: StudyPlan) -> None:
        plan.centre_mm, plan.side_tagged = (x_mm, *plan.centre_mm[1:]), tagged

    return apply


_NO_EVIDENCE = _at(MISLEADING_X_MM, tagged=False)


def _described(left: str, right: str, character_set: str = "ISO_IR 100", codec: str = "latin_1") -> Change:
    def apply(plan: StudyPlan) -> None:
        def edit(image: Image) -> None:
            text = (left if plan.side is Side.LEFT else right).format(image.header["SeriesDescription"])
            image.header |= {"SeriesDescription": text.encode(codec), "SpecificCharacterSet": character_set}

        plan.edit_every_slice(edit)

    return all_of(_NO_EVIDENCE, apply)


def _tagged(keyword: str, left: str, right: str) -> Change:
    return all_of(
        _NO_EVIDENCE, lambda plan: plan.set_in_every_header({keyword: left if plan.side is Side.LEFT else right})
    )


def _mirror(plan: StudyPlan) -> None:
    plan.side = opposite(plan.side)


def _conflict(plan: StudyPlan) -> None:
    plan.side_tagged = True
    plan.numbered(AXIAL_FS).stacks[0].header["Laterality"] = opposite(plan.side).value


def _second_knee(plan: StudyPlan) -> None:
    """The other knee is healthy and gets fewer series, as a comparison does."""
    last = max(series.number for series in plan.series)
    for number, series in enumerate(deepcopy(plan.series[: min(3, len(plan.series) - 1) or 1]), start=last + 100):
        series.number, series.other_knee = number, True
        plan.series.append(series)


def _side(
    name: str, summary: str, change: Change, needs: str = "", unsettles: str = "", flag: FlagRule = "never"
) -> Quirk:
    return Quirk(name, summary, change, "side", needs, same_pixels=not unsettles, unsettles=unsettles, flag=flag)


QUIRKS = (
    Quirk("mirrored", "The exact mirror image: the same knee and noise, on the other side", _mirror, same_pixels=True),
    _side("side-tagged", "Only Laterality tells the side", _at(MISLEADING_X_MM, tagged=True)),
    _side("side-untagged", "Only the position tells the side", setting(side_tagged=False)),
    _side("side-tag-spelled", "Laterality is LEFT or RIGHT", _tagged("Laterality", "LEFT", "RIGHT")),
    _side("side-tag-on-image", "Only ImageLaterality tells the side", _tagged("ImageLaterality", "L", "R")),
    _side("side-tag-empty", "Laterality is there but empty", tags(Laterality="")),
    _side("side-tag-both", "Laterality is B, on a study of one knee", tags(Laterality="B")),
    _side(
        "side-tags-conflict",
        "One series is tagged as the other knee, but lies where the rest do",
        _conflict,
        "protocol",
        flag="optional",
    ),
    _side(
        "side-near-midline",
        "No tag; the image's centre tells the side, but its corner may lie across the midline",
        _at(NEAR_MIDLINE_X_MM, tagged=False),
    ),
    _side(
        "side-undecided",
        "No tag, no word, and a centre 4 mm on the wrong side",
        _NO_EVIDENCE,
        unsettles="side pixels files",
        flag="optional",
    ),
    _side(
        "side-lt-rt",
        "Only 'LT.' or 'RT.' in the description tells the side",
        _described("LT.{}", "RT.{}"),
        "description",
    ),
    _side(
        "side-izq-der",
        "Only 'IZQ' or 'DER' in the description tells the side",
        _described("{} IZQ", "{} DER"),
        "description",
    ),
    *(
        _side(
            f"side-words-{language}",
            f"Only '{left}' or '{right}' in the description tells the side",
            _described(f"{{}} {left}", f"{{}} {right}", *encoding),
            "description",
        )
        for language, (left, right, *encoding) in WORDS.items()
    ),
    Quirk(
        "two-knees",
        "Both knees, 215 mm apart, each series tagged",
        all_of(_at(KNEES_APART_MM / 2, tagged=True), _second_knee),
        "side",
        flag="optional",
    ),
    Quirk(
        "two-knees-untagged",
        "Both knees, told apart only by position",
        all_of(_at(KNEES_APART_MM / 2, tagged=False), _second_knee),
        "side",
        flag="optional",
    ),
    Quirk(
        "report-other-knee", "The report names the other knee", setting(report_on="other"), "report", same_pixels=True
    ),
    Quirk(
        "report-both-knees", "The report describes both knees", setting(report_on="both"), "report", same_pixels=True
    ),
)
