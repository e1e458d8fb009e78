"""Weighting and fat suppression, from the header, with the series table where the header is silent."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from kneekit.stacks.records import Acquisition
from kneekit.stacks.words import any_word, plain_words, without_place
from kneekit.tables.competition import SeriesHint
from kneekit.vocabulary import Weighting

T1_MAX_TR_MS = 800.0
NAME_DECIDES_TR_MS = (600.0, 1200.0)  # T1 at 3 T runs longer than the rule allows, and 3D PD shorter
T1_MAX_TE_MS = 25.0
T2_MIN_TE_MS = 60.0
SPIN_ECHO_MIN_TR_MS = 100.0  # nothing but a gradient echo repeats faster
STIR_TI_MS = (80.0, 280.0)  # where fat is nulled, from 0.2 T to 7 T
FLAIR_MIN_TI_MS = 1300.0  # where fluid is nulled; between the two, inversion gives T1 contrast
NEVER_T1_TR_MS = 1500.0  # without inversion


class Component(StrEnum):
    """What the pixel values of a frame are."""

    MAGNITUDE = "magnitude"
    WATER = "Dixon water"
    FAT = "Dixon fat"
    IN_PHASE = "Dixon in-phase"
    OPPOSED = "Dixon opposed-phase"
    PHASE = "phase, real or imaginary"
    DERIVED = "map, projection or diffusion"

    @property
    def shows_anatomy(self) -> bool:
        return self in (Component.MAGNITUDE, Component.WATER, Component.IN_PHASE)


@dataclass(frozen=True, slots=True)
class Contrast:
    """None means that neither the header nor the series table says."""

    weighting: Weighting
    fat_suppressed: bool | None
    fluid_bright: bool | None
    component: Component = Component.MAGNITUDE
    from_table: bool = False
    listed: bool = False
    """Whether it is a volume list's word. The user then asked for this stack, and its file could not have said more."""


_COMPONENT_TOKENS = {
    Component.PHASE: {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"},
    Component.WATER: {"W", "WATER"},
    Component.FAT: {"F", "FAT"},
    Component.IN_PHASE: {"IP", "IN_PHASE", "INPHASE"},
    Component.OPPOSED: {"OP", "OPP_PHASE", "OUT_PHASE", "OUT_OF_PHASE", "OUTPHASE"},
}
_COMPUTED_TOKEN = re.compile(
    r"(?!PHASE).*MAP|SUB(?:TRACT\w*)?|E?ADC|FA|TRACEW|DIFFUSION|PERFUSION|M(?:IN|AX)?_?IP(?:_\w+)?|M(?:AX|IN)IMUM"
    r"|PROJECTION IMAGE|PJN|FAT_?FRAC\w*|FF|R2(?:_?STAR)?|DIVISION|MTR|TTP|WASH_?(?:IN|OUT)"
)
# A mapping sequence has such a name on its echoes as well as on the map that is computed from them.
_COMPUTED_WORDS = any_word(r"[tr][12]_?(?:star|rho)?_?map\w* cartigram sub subtract\w*")
_STATED_WEIGHTINGS = {
    "T1": Weighting.T1,
    "T2": Weighting.T2,
    "T2_STAR": Weighting.T2,
    "PROTON_DENSITY": Weighting.PD,
}
_DIXON = r"\b(?:m?dixon|dix|ideal|flex)\b.*\b"
_COMPONENT_WORDS = {
    Component.DERIVED: any_word("dwi adc mip diffusion"),
    Component.WATER: re.compile(rf"^water\b|{_DIXON}(?:w|water)$"),
    Component.FAT: re.compile(rf"^fat\b(?! ?(?:sat|sup))|{_DIXON}(?:f|fat)$"),
    Component.IN_PHASE: re.compile(rf"^in ?phase\b|{_DIXON}(?:in|ip|in ?phase)$"),
    Component.OPPOSED: re.compile(rf"^out ?phase\b|{_DIXON}(?:opp?|out|out ?phase)$"),
}
_COMPONENT_OPTIONS = {"DIXW": Component.WATER, "DIXF": Component.FAT}

_SUPPRESSING_OPTIONS = frozenset({"FS", "SFS", "WE", "STIR", "SPIR", "SPAIR", "FATSAT", "FAT_SAT"})
_SUPPRESSING = r"""
    (?:s?fs|[aem]?spir|[aem]?spair)\d? f_s f_?sat fat_?sat\w* fat_?sup\w* proset chess
    we wex we3d (?:dess|de3d\d?|medic|3d)we wats\w? water_?(?:exc|sel)\w* ssrf
    (?:(?:t[12]|pd|dp|[tf]se|sag|cor|ax|tra)w?){1,3}(?:fs|fatsat|spir|spair) fs(?:t[12]|pd)
    fett_?s\w+ vet_?s\w+ (?:sat\w*|supresion)_(?:de_)?(?:grasa|graisse) yagh?_bask\w+
"""
_SUPPRESSED = any_word(_SUPPRESSING)
_GLUED_SUPPRESSED = _SUPPRESSED.pattern.removeprefix(r"\b")  # it need not start a word, as in "nofs"
_NOT_SUPPRESSED = re.compile(
    rf"\b(?:no|non|not|without|wo|w o|sin|sans|ohne|zonder|bez|без|χωρισ) ?{_GLUED_SUPPRESSED}|\bnfs\b"
)
_STIR = any_word(r"\w*stir tirm")
_FLAIR = any_word(r"\w*flair dark_?fluid")
_FLUID_GRADIENT = any_word(
    r"""(?:3d)?(?:dess|medic)(?:we)? de3d\w* me[23]d\w* merge [mb]_?ffe btfe trufi\w* (?:true)?fisp psif b?ssfp
    fiesta\w* ciss mensa cosmic watsf fluid t2_?star"""
)
_DESS = any_word(r"(?:3d)?dess de3d\w*")  # which is run with water excitation, whether or not its name adds that
_T1_GRADIENT = any_word(r"vibe watsc? f?spgr flash fl[23]d\w* e?thrive lava mprage")
_OTHER_GRADIENT = any_word("gre ffe tfe mpgr")
_NAMED = {
    Weighting.T1: re.compile(r"(?<![a-z])(?:e|s|sag|cor|ax|tra)?t1(?!\d| ?rho)"),
    Weighting.PD: re.compile(r"(?<![a-z])(?:e|s|sag|cor|ax|tra)?(?:pd|dp)(?:w|fs|[tf]se)*(?![a-z])|\bproton"),
    Weighting.T2: re.compile(r"(?<![a-z])(?:e|s|sag|cor|ax|tra)?t2(?!\d)"),
}


@lru_cache(maxsize=256)
def component_of(acquisition: Acquisition) -> Component:
    """The image type decides, then the description, then the scan options."""
    words = without_place(plain_words(acquisition.description))
    computed_name = "ORIGINAL" not in acquisition.image_type and _COMPUTED_WORDS.search(words)
    if computed_name or any(map(_COMPUTED_TOKEN.fullmatch, (*acquisition.image_type, acquisition.stated_contrast))):
        return Component.DERIVED
    found = [component for component, names in _COMPONENT_TOKENS.items() if names & acquisition.image_type]
    found += [component for component, pattern in _COMPONENT_WORDS.items() if pattern.search(words)]
    found += [component for option, component in _COMPONENT_OPTIONS.items() if option in acquisition.scan_options]
    return found[0] if found else Component.MAGNITUDE


def contrast_of(acquisition: Acquisition, hint: SeriesHint | None = None) -> Contrast:
    """Read a stack's contrast. The table's flags fill in what the header leaves open, and never overrule it."""
    hint = hint or SeriesHint()
    words = _series_words(acquisition)
    weighting, fluid = _weighting(acquisition, words)
    suppressed = _suppression(acquisition, words)
    # Flag 1 means fluid-bright and suppressed together, so it is not about a series whose header says fluid is dark.
    table_suppressed = None if fluid is False and hint.fluid_sensitive else hint.fat_suppressed
    nothing_marked = bool(acquisition.scan_options) or any(pattern.search(words) for pattern in _NAMED.values())
    from_table = False
    if suppressed is None and table_suppressed is None and _DESS.search(words):
        suppressed = True
    elif suppressed is None and nothing_marked and not table_suppressed:
        suppressed = False
    elif suppressed is None and table_suppressed is not None:
        suppressed, from_table = table_suppressed, True
    # Flag 0 covers unsuppressed PD and T2 as well as T1, so it shows that fluid is dark only on a suppressed series.
    if fluid is None and (hint.fluid_sensitive or (hint.fluid_sensitive is False and suppressed)):
        fluid, from_table = hint.fluid_sensitive, True
    return Contrast(weighting, suppressed, fluid, component_of(acquisition), from_table)


def contradicts_its_name(acquisition: Acquisition) -> bool:
    """Whether the description rules out the weighting or the suppression that the rest of the header gives."""
    words, tr = plain_words(acquisition.description), acquisition.tr_ms
    if acquisition.scan_options & _SUPPRESSING_OPTIONS and _NOT_SUPPRESSED.search(words):
        return True
    if tr is None or acquisition.ti_ms is not None or "SE" not in acquisition.scanning_sequence:
        return False
    named = {weighting for weighting, pattern in _NAMED.items() if pattern.search(words)}
    if named == {Weighting.T1}:
        return tr > NEVER_T1_TR_MS
    return bool(named) and Weighting.T1 not in named and tr <= NAME_DECIDES_TR_MS[0]


def _series_words(acquisition: Acquisition) -> str:
    """The description; where that names nothing, as when an anonymiser has replaced it, the protocol's name too."""
    words = plain_words(acquisition.description)
    if any(pattern.search(words) for pattern in (*_NAMED.values(), _SUPPRESSED, _STIR)):
        return words
    return f"{words} {plain_words(acquisition.protocol)}"


def _is_stir(acquisition: Acquisition, words: str) -> bool:
    if acquisition.ti_ms is not None:  # an adiabatic fat pulse writes a TI too, without being inversion recovery
        may_invert = "IR" in acquisition.scanning_sequence or not _SUPPRESSED.search(words)
        return may_invert and STIR_TI_MS[0] <= acquisition.ti_ms <= STIR_TI_MS[1]
    named = bool(_STIR.search(words)) and not _FLAIR.search(words) and not _NAMED[Weighting.T1].search(words)
    return named or "STIR" in acquisition.scan_options


def _is_gradient_echo(acquisition: Acquisition, words: str) -> bool:
    if acquisition.scanning_sequence >= {"SE", "GR"} and acquisition.tr_ms is not None:
        return acquisition.tr_ms < SPIN_ECHO_MIN_TR_MS  # DESS reads both kinds of echo, and may say so
    if acquisition.scanning_sequence & {"SE", "GR"}:
        return "SE" not in acquisition.scanning_sequence
    named = any(pattern.search(words) for pattern in (_FLUID_GRADIENT, _T1_GRADIENT, _OTHER_GRADIENT))
    return named or (acquisition.tr_ms is not None and acquisition.tr_ms < SPIN_ECHO_MIN_TR_MS)


def _weighting(acquisition: Acquisition, words: str) -> tuple[Weighting, bool | None]:
    """The weighting, and whether fluid is bright."""
    tr, te, ti = acquisition.tr_ms, acquisition.te_ms, acquisition.ti_ms
    named = next((weighting for weighting, pattern in _NAMED.items() if pattern.search(words)), Weighting.UNKNOWN)
    stated = _STATED_WEIGHTINGS.get(acquisition.stated_contrast)
    sequence_words = f"{words} {plain_words(acquisition.sequence_name)}"
    if _is_gradient_echo(acquisition, sequence_words):
        named = stated or named
        if _FLUID_GRADIENT.search(sequence_words) or named in (Weighting.T2, Weighting.PD):
            return Weighting.GRE, True
        if named is Weighting.T1 or _T1_GRADIENT.search(sequence_words):
            return Weighting.GRE, False
        return Weighting.GRE, None
    if _is_stir(acquisition, words):
        return Weighting.T2, True
    if (
        (ti is not None and ti >= FLAIR_MIN_TI_MS)
        or _FLAIR.search(words)
        or acquisition.stated_contrast == "FLUID_ATTENUATED"
    ):
        return (Weighting.T1 if (stated or named) is Weighting.T1 else Weighting.T2), False
    if stated:
        return stated, stated is not Weighting.T1
    if ti is not None and ti > STIR_TI_MS[1] and "IR" in acquisition.scanning_sequence:
        return Weighting.T1, False
    if tr is not None and named is not Weighting.UNKNOWN and NAME_DECIDES_TR_MS[0] < tr <= NAME_DECIDES_TR_MS[1]:
        long_echo = te is not None and te > T1_MAX_TE_MS
        if long_echo != (named is Weighting.T1):  # the echo time bears the name out
            return named, long_echo
    if tr is not None and tr <= T1_MAX_TR_MS:
        return Weighting.T1, False
    if te is not None and (tr is not None or te >= T2_MIN_TE_MS):
        return (Weighting.T2 if te >= T2_MIN_TE_MS else Weighting.PD), True
    if tr is not None:
        return (Weighting.UNKNOWN if named is Weighting.T1 else named), True
    return named, (None if named is Weighting.UNKNOWN else named is not Weighting.T1)


def _suppression(acquisition: Acquisition, words: str) -> bool | None:
    """True or False where the header says so; None where it only fails to mention suppression."""
    component = component_of(acquisition)
    if component in (Component.WATER, Component.FAT, Component.IN_PHASE, Component.OPPOSED):
        return component is Component.WATER
    if acquisition.scan_options & _SUPPRESSING_OPTIONS or _is_stir(acquisition, words):
        return True
    if _NOT_SUPPRESSED.search(words):
        return False
    if _SUPPRESSED.search(words):
        return True
    return False if "NO_FS" in acquisition.scan_options else None
