"""Write one study, and say what a reader should make of it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from kneekit.arguments import as_list
from kneekit.errors import check_choice, unwritable
from kneekit.files.atomic import PathLike
from kneekit.files.outputs import check_output, check_own_folder
from kneekit.findings import FINDINGS
from kneekit.synth import enhanced, reporting
from kneekit.synth.answers import ExpectedStack, ExpectedStudy, FlagRule
from kneekit.synth.encoding import Header, encode_file, uid
from kneekit.synth.lesions import LesionStyle
from kneekit.synth.plan import Image, SeriesPlan, Size, StackPlan, StudyPlan, draw_study, keyed_rng, opposite
from kneekit.synth.quirks import QUIRKS, resolve_quirks
from kneekit.synth.reporting import Report, ReportNoise
from kneekit.synth.scanner import canonical_pixels, expected_lesions, joint_lps_mm, scan_series
from kneekit.synth.settings import check_style, whole_number
from kneekit.vocabulary import Side

FAITHFUL = ReportNoise(0, 0, 0)


def _report(plan: StudyPlan, noise: ReportNoise) -> Report:
    rng = keyed_rng(plan.export_key, "report")
    side = opposite(plan.side) if plan.report_on == "other" else plan.side
    if rng.random() < noise.duplicate_rate and plan.report_on != "both":
        return reporting.normal_template(side, keyed_rng(plan.key[:1], "site"))
    language = reporting.draw_language(rng)
    severities = dict(zip(FINDINGS, plan.subject.severities, strict=True))
    report = reporting.write_report(reporting.draw_states(severities, noise, rng), side, language, rng)
    if plan.report_on == "both":
        healthy = reporting.draw_states(dict.fromkeys(FINDINGS, 0.0), FAITHFUL, rng)
        texts = [report.text, reporting.write_report(healthy, opposite(side), language, rng).text]
        return report._replace(text="\n\n".join(texts if side is Side.RIGHT else texts[::-1]))
    return report


class _Folder:
    """A study's folder as it fills."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.headers: dict[str, Header] = {}
        self.damaged: list[Path] = []
        self.others: list[Path] = []
        self._made: set[Path] = set()

    def write(self, name: str, content: bytes) -> Path:
        path = self.path / name
        try:
            if path.parent not in self._made:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._made.add(path.parent)
            path.write_bytes(content)
        except OSError as error:
            raise unwritable(path, error) from error
        return path

    def link_to_itself(self) -> None:
        """Put a link to the first slice's folder into that folder."""
        link = (self.path / min(self.headers)).with_name("current")
        try:
            link.symlink_to(".", target_is_directory=True)
        except OSError as error:
            raise unwritable(link, error) from error


def _files(plan: StudyPlan, series: SeriesPlan, images: list[Image]) -> Iterator[tuple[Header, list[Image]]]:
    """Each file's header and frames."""
    if plan.enhanced:
        yield from enhanced.pack(plan, series, images, plan.enhanced)
    elif series.in_one_file:
        yield enhanced.pack_without_groups(images)
    else:
        yield from ((image.header, [image]) for image in images)


def _write_series(
    plan: StudyPlan, series: SeriesPlan, images: list[Image], folder: _Folder
) -> list[tuple[Image, Path, int]]:
    """Write the files, and return each slice that counts with its file and frame."""
    written = []
    for header, frames in _files(plan, series, images):
        pixels = np.stack([image.pixels for image in frames])
        content = encode_file(
            header, pixels, series.syntax or plan.syntax, delimited=plan.vendor in ("philips", "canon")
        )
        sop, damage = header["SOPInstanceUID"], frames[0].damage
        name = plan.file_name.format(series=header["SeriesInstanceUID"], number=series.number, sop=sop, short=sop[-8:])
        while name in folder.headers:  # a copy of a file has the same UID
            name = str(Path(name).with_stem(f"{Path(name).stem[:-1]}C"))
        folder.headers[name] = header
        path = folder.write(name, damage(content) if damage else content)
        written += [(image, path, frame) for frame, image in enumerate(frames) if image.counted]
        if not any(image.counted for image in frames):
            (folder.damaged if damage else folder.others).append(path)
    return sorted(written, key=lambda entry: (entry[0].stack, entry[0].index))


def _has_no_rival(plan: StudyPlan, series: SeriesPlan, stack: StackPlan) -> bool:
    """Whether a reader has no other choice for this plane's fluid-bright, suppressed slot."""
    if any(other.other_knee or other.other_patient for other in plan.series):
        return False
    return not any(
        rival.view.plane is stack.view.plane and rival.sequence.fluid_bright and rival.sequence.fat_suppressed
        for other in plan.series
        if other is not series
        for rival in other.stacks
    )


def _others(headers: Iterable[Header], keyword: str, usual: str) -> tuple[str, ...]:
    return tuple(sorted({header[keyword] for header in headers} - {usual}))


def _flag_rule(quirks: tuple[str, ...]) -> FlagRule:
    """The strictest demand for a flag."""
    rules: list[FlagRule] = ["never", *(QUIRKS[name].flag for name in quirks)]
    return max(rules, key=get_args(FlagRule).index)


def _expected(
    plan: StudyPlan, series: SeriesPlan, slices: list[tuple[Image, Path, int]], pixels: NDArray[np.uint16] | None
) -> ExpectedStack:
    images, files, frames = zip(*slices, strict=True)
    stack = series.stacks[images[0].stack]
    indices, series_uid = [image.index for image in images], plan.uid_of(series.number)
    slices_apart = int(min(np.diff(indices), default=1))
    return ExpectedStack(
        study_uid=plan.uid,
        series_uid=series_uid,
        n_slices=len(slices),
        step_mm=stack.view.spacing_mm[0] * slices_apart,
        plane=stack.view.plane,
        weighting=stack.sequence.weighting,
        fat_suppressed=stack.sequence.fat_suppressed,
        fluid_bright=stack.sequence.fluid_bright,
        may_fill_slot=stack.may_fill_slot,
        side=plan.side_of(series),
        files=files,
        frames=frames,
        pixel_mm=stack.view.spacing_mm[1:],
        unsettled=tuple(sorted(series.unsettled)),
        right_or_flagged=tuple(sorted(series.right_or_flagged)),
        may_be_refused=series.may_be_refused,
        must_fill_slot=stack.wants_slot and _has_no_rival(plan, series, stack),
        other_series_uids=_others((image.header for image in images), "SeriesInstanceUID", series_uid),
        patient_id=images[0].header["PatientID"],
        needs_aligning=series.needs_aligning,
        pixels=None if pixels is None else pixels[indices],
    )


def write_plan(
    plan: StudyPlan, quirks: tuple[str, ...], path: Path, noise: ReportNoise, *, keep_pixels: bool
) -> ExpectedStudy:
    """Apply resolved quirks to the plan, which changes it, and write its files under ``path``."""
    for name in quirks:
        QUIRKS[name].apply(plan)
    folder, stacks = _Folder(path), []
    for series in plan.series:
        series.unsettled.update(answer for name in quirks for answer in QUIRKS[name].unsettles.split())
        canonical = [canonical_pixels(plan, series, place) for place in range(len(series.stacks))]
        written = _write_series(plan, series, scan_series(plan, series, canonical), folder)
        for place, pixels in enumerate(canonical):
            if slices := [entry for entry in written if entry[0].stack == place]:
                stacks.append(_expected(plan, series, slices, pixels if keep_pixels else None))
    for make in plan.extra_files:
        folder.others += [folder.write(name, content) for name, content in make(folder.headers).items()]
    if plan.links_to_itself:
        folder.link_to_itself()
    report = _report(plan, noise)
    return ExpectedStudy(
        study_uid=plan.uid,
        accession_number=plan.accession_number,
        folder=path,
        quirks=quirks,
        side=plan.side,
        is_knee=plan.subject.is_knee,
        severities=dict(zip(FINDINGS, plan.subject.severities, strict=True)),
        stacks=tuple(stacks),
        damaged_files=tuple(folder.damaged),
        other_files=tuple(folder.others),
        report=report.text,
        report_language=report.language,
        report_states=report.states,
        flag=_flag_rule(quirks),
        other_study_uids=_others(folder.headers.values(), "StudyInstanceUID", plan.uid),
        same_scan_as=None if plan.export_key == plan.key else uid(*plan.key),
        lesions=expected_lesions(plan),
        joint_lps_mm=joint_lps_mm(plan),
        site=plan.site.name if plan.site else None,
    )


def write_study(
    folder: PathLike,
    quirks: Iterable[str] | str = (),
    *,
    seed: int = 0,
    side: Side | str | None = None,
    findings: Iterable[str] | None = None,
    size: Size = "small",
    lesions: LesionStyle = "bold",
) -> ExpectedStudy:
    """Write one phantom study, with all six routine series.

    Args:
        folder: A new or empty folder.
        quirks: Names from ``QUIRKS``.
        seed: Decides the knee, its noise and its UIDs.
        side: ``L`` or ``R``. It changes nothing else, so the two sides of one seed are exact mirror images.
        findings: The findings to plant, in place of the seed's own.
        size: ``small`` (1 MB) or ``real`` (80 MB).
        lesions: ``bold`` (easy to see), ``focal`` (on two or three slices) or ``hard`` (small, among look-alikes).

    Returns:
        The right answers, with each stack's pixels.

    Example:
        >>> study = write_study("knee", ["dixon", "transpose"], side="R", findings=["ACL"])
        >>> [stack.plane for stack in study.stacks]
    """
    names, seed = resolve_quirks(quirks), whole_number("seed", seed)
    check_style(size, lesions)
    if side is not None:
        check_choice("side", side, (Side.LEFT, Side.RIGHT))
    plan = draw_study((seed, 0, 0), size, lesions, side=None if side is None else Side(side), complete=True)
    if findings is not None:
        planted = as_list(findings)
        for finding in planted:
            check_choice("A finding", finding, FINDINGS)
        plan.subject = plan.subject._replace(severities=tuple(0.8 * (finding in planted) for finding in FINDINGS))
    check_output(folder, [], folder=True)
    check_own_folder(folder, [], "place for a new study")
    return write_plan(plan, names, Path(folder), FAITHFUL, keep_pixels=True)
