"""Which rows of a table of predictions are of one patient."""

from collections.abc import Mapping


def patient_groups(keys_by_study: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """The sidecar's ``patient_groups``. Studies that share a key, such as a pseudonym or a scan's, form a group."""
    keys = [key for own in keys_by_study.values() for key in own]
    if len(set(keys)) == len(keys):
        return {}
    from kneekit.scoring.groups import group_studies  # scipy takes long to import

    known = [uid for uid, own in keys_by_study.items() if own]
    return group_studies(known, [{"patient": keys_by_study}]).leaders
