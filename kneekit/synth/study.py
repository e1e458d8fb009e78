"""Write one planned study."""

from pathlib import Path

from kneekit.synth.encoding import encode_file, uid
from kneekit.synth.plan import StudyPlan
from kneekit.synth.scanner import phantom, scan_series


def write_plan(plan: StudyPlan, folder: Path) -> None:
    parts = phantom(plan)
    for series in plan.series:
        home = folder / uid(*plan.key, series.number)
        home.mkdir(parents=True, exist_ok=True)
        for image in scan_series(plan, parts, series):
            content = encode_file(image.header, image.pixels[None], plan.syntax)
            (home / f"{image.header['SOPInstanceUID']}.dcm").write_bytes(content)
