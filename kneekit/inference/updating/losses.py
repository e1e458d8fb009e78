"""Whether a study's new result is worse than the row that it would replace."""

from kneekit.inference.updating.rows import Row
from kneekit.notices import Code, Status, shows_another_part


def loss_since(earlier: Row, new: Row) -> str:
    """What would be lost, in words, or the empty string."""
    old, now = earlier.record, new.record
    if not earlier.has_scores or shows_another_part(now.notices):  # to learn that it is no knee is no loss
        return ""
    if not new.has_scores:
        causes = (notice.detail for notice in now.notices if notice.code == Code.STUDY_FAILED)
        return f"it could not be scored again: {next(causes, 'no member gave an answer')}"
    is_worse = _status_of_files(new).is_worse_than(_status_of_files(earlier))
    fewer = f"it now has {now.images} of its {old.images} images" if now.images < old.images else ""
    if (old.model, old.corrections) != (now.model, now.corrections):
        return fewer if is_worse else ""  # other slots and other doubts are what was asked for
    is_better = _status_of_files(earlier).is_worse_than(_status_of_files(new))
    if fewer and (now.slots < old.slots or (now.slices < old.slices and not is_better)):
        return fewer
    if now.slices > old.slices > 0:
        return ""  # more has arrived, and flaws in that are no reason to go without it
    return f"its status would now be '{new.status}'" if is_worse else ""


def _status_of_files(row: Row) -> Status:
    """Without the doubts that say what a study shows, and not what it lacks."""
    shows = (Code.NOT_A_KNEE, Code.WIDE_FIELD)
    return Status.of(notice for notice in row.record.notices if notice.code not in shows)
