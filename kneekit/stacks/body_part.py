"""Whether a study shows some other part of the body, as far as its headers tell."""

import re
from collections.abc import Iterable, Sequence

from kneekit.notices import Code, Notice
from kneekit.stacks.stack import Stack
from kneekit.stacks.words import KNEE_WORD, any_word, plain_words

KNEE_MAX_FIELD_MM = 340.0  # knee protocols stop at 320 mm

# Each list is of plain words: English with DICOM's terms for BodyPartExamined, then Spanish, Turkish, Croatian, Greek,
# German, Bulgarian, Dutch and French.
_IN_A_KNEE = any_word(
    r"""
    \w*patell\w* [rp]otul\w* menis[ckq]\w* μηνισκ\w* мениск\w* acl pcl lca vkb cruciate \w*kreuzband\w* \w*kruisband\w*
    poplit\w* femoro_?tibial\w* tibio_?femoral\w* tibial_(?:plateau|spine) tibiakopf distal_femur proximal_tibia
    """
)
# What a site may call a knee's examination, if BodyPartExamined says that it is one.
_AROUND_A_KNEE = any_word(
    r"""
    (?:lower|upper)?legs? femur tibia fibula tibiafibula tib_?fib pierna bacak noga noge ποδι\w* bein крак been jambe
    """
)
# What fits in a knee coil.
_OF_A_LIMB = any_word(
    r"""
    thighs? calf calves shin ankles? foot feet (?:fore|mid|hind)foot heel calcaneus achilles\w* toes? (?:upper|upr)?arm
    forearm humerus radiusulna ulna elbow wrist hand fingers? thumb
    muslo pantorrilla tobillo pie brazo antebrazo codo muneca mano
    uyluk kruris baldir ayak kol onkol dirsek el_bile\w+
    natkoljenic\w* potkoljenic\w* bedr[oa] glez(?:anj|nj\w+) stopal\w+ nadlaktic\w* podlaktic\w* lak(?:at|ta) sak[ae]
    μηρ(?:οσ|ου|ων) κνημη\w* γαμπα\w* ποδοκνημ\w* βραχιον\w* αγκων\w* καρπου χερι\w*
    oberschenkel\w* unterschenkel\w* wade sprunggelenk\w* osg fuss oberarm\w* unterarm\w* ell(?:en)?bogen\w*
    handgelenk\w*
    бедр[оа] подбедриц\w* глезен\w* стъпал\w* ходил\w* ръка мишниц\w* предмишниц\w* лакът\w* китка
    bovenbeen dijbeen onderbeen kuit enkel voet bovenarm onderarm elleboog pols
    cuisses? mollets? cheville pied bras coude poignet
    """
)
_OF_THE_TRUNK = any_word(
    r"""
    brain head skull orbits? pituitary sella iac tmj jaw face neck headneck (?:[ctls]|ct|tl|ls)?spine lumbar cervical
    thoracic sacrum coccyx (?:si|ac|sc)joint sacroiliac shoulders? scapula clavicle (?:neck)?chest\w* thorax sternum
    heart breasts? abdomen\w* liver kidneys? pancreas pelvis hips? prostate uterus rectum bladder whole_?body cerebr\w*
    craneo cabeza cuello columna hombro torax mamas? caderas?
    beyin kranial boyun servikal lomber omurga omuz toraks batin karin kalca
    moz(?:ak|ga) glav[ae] vrata? kraljeznic\w* rame(?:na)? prsni\w* trbuh\w* zdjelic\w* kuk(?:a|ovi|ova)?
    εγκεφαλ\w* κεφαλι αυχεν\w* σπονδυλ\w* [αθο]μσσ ωμ(?:οσ|ου|ων) θωρακ\w* κοιλια\w* πυελ\w* λεκαν\w* ισχι\w*
    kopf schadel gehirn hals [hbl]ws \w*wirbelsaule schulter\w* oberbauch becken hufte huftgelenk\w*
    мозък глава шия гръбнак рамо раменн\w* гръден корем\w* таз тазобедрен\w*
    hersenen hoofd nek [clt]wk wervelkolom schouder buik bekken heup(?:en)?
    cerveau crane cou rachis epaules? bassin hanches?
    """
)
_PART = re.compile("|".join(pattern.pattern for pattern in (_OF_THE_TRUNK, _OF_A_LIMB, _AROUND_A_KNEE)))
# Phrases in which such a word names a direction, a coil, a trial's arm or a piece of a knee.
_NO_PART = any_word(
    r"""
    (?:head|foot|feet)_(?:first|in) (?:foot|feet)_(?:to_|2_)?head head_(?:to_|2_)?(?:foot|feet) kopf_(?:voran|zuerst)
    (?:fibular?|tibial?|medial|lateral)_(?:head|neck) (?:head|neck)_of_(?:the_)?fibula cabeza_(?:del?_)?perone
    (?:head_neck|foot_ankle|\w+)_(?:\d+_?(?:ch\w*)?_)?(?:coil|array|spule|spoel) (?:bobina|antenne)_(?:de_)?\w+
    (?:study|trial|control|treatment)_arm arm_(?:\d+|[abc]) (?:long|straight|bent|flexed|extended)_leg
    leg_(?:joint|jt|straight|bent|flexed|extended)
    """
)
_HEAD_COIL = any_word("head brain")
_FOLDER_MARK = re.compile(r"[\\>]|/(?![oO]\b)")  # but not the stroke of "w/o"


def body_part_notices(stacks: Sequence[Stack], study_uid: str) -> list[Notice]:
    """At most one notice. Any mention of a knee in the descriptions outweighs everything else."""
    acquisitions = [stack.acquisition for stack in stacks]
    if _names_a_knee(text for a in acquisitions for text in (a.study_description, a.description, a.protocol)):
        return []
    usable = [stack for stack in stacks if stack.usable] or stacks
    series = list({stack.acquisition.series_uid: stack.acquisition for stack in usable}.values())
    coded_as_knee = _names_a_knee(a.body_part for a in series)
    coded = _part_in_most([a.body_part for a in series])
    in_protocol = _part_in_most([_FOLDER_MARK.split(a.protocol)[-1] for a in series], coded_as_knee)
    described = (
        _part_in_most([a.study_description for a in series if a.study_description], coded_as_knee)
        or _part_in_most([a.description for a in series], coded_as_knee)
        or (coded and in_protocol)
    )
    if described:
        return [Notice(Code.OTHER_BODY_PART, "is described as another body part", study_uid, described)]

    # A thigh or an elbow is often scanned in the knee coil, but a shoulder cannot be.
    if _OF_THE_TRUNK.search(coded) and _names_a_knee(a.coil for a in series):
        coded = ""
    named = "" if coded_as_knee else coded or in_protocol
    if named:
        return [Notice(Code.NOT_A_KNEE, "may not be a knee: a header names another body part", study_uid, named)]
    if all(not a.body_part and _HEAD_COIL.search(plain_words(a.coil)) for a in series):
        return [Notice(Code.NOT_A_KNEE, "may not be a knee: it was scanned in a head coil", study_uid)]
    fields = [min(stack.grid.field_mm) for stack in stacks if stack.usable and stack.grid.field_mm]
    if fields and min(fields) > KNEE_MAX_FIELD_MM:
        detail = f"may not be a knee: its smallest field of view is {min(fields):.0f} mm"
        return [Notice(Code.NOT_A_KNEE, detail, study_uid)]
    return []


def _names_a_knee(texts: Iterable[str]) -> bool:
    words = plain_words(" ".join(dict.fromkeys(texts)))
    return bool(KNEE_WORD.search(words) or _IN_A_KNEE.search(words))


def _part_in_most(texts: Sequence[str], coded_as_knee: bool = False) -> str:
    """The word for another part, if over half of the texts hold one: a stray series decides nothing."""
    parts = []
    for text in texts:
        words = _NO_PART.sub("", plain_words(text))
        part = _PART.search(_AROUND_A_KNEE.sub("", words) if coded_as_knee else words)
        if part:
            parts.append(part.group())
    return parts[0] if len(parts) > len(texts) / 2 else ""
