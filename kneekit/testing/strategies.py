"""hypothesis strategies for studies with several quirks at once. A failure shrinks to the fewest that cause it."""

from collections.abc import Iterable
from functools import partial

from hypothesis import strategies as st

from kneekit.arguments import as_list
from kneekit.errors import RecipeError
from kneekit.synth.answers import ExpectedStudy
from kneekit.synth.quirks import QUIRKS, resolve_quirks
from kneekit.synth.study import write_study

__all__ = ["quirk_sets", "studies"]


def _without_clashes(names: list[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for name in names:
        if not any(QUIRKS[name].clashes_with(QUIRKS[other]) for other in kept):
            kept.append(name)
    return resolve_quirks(kept)


def quirk_sets(
    names: Iterable[str] | str | None = None, *, same_pixels: bool = False, max_size: int = 4
) -> st.SearchStrategy[tuple[str, ...]]:
    """Draw quirks that can hold together in one study.

    Args:
        names: The quirks to draw from. The default is all of them.
        same_pixels: Draw only those that change no pixel.
        max_size: The most quirks in one draw.

    Returns:
        A strategy for tuples of names.

    Example:
        >>> layouts = quirk_sets(["transpose", "flip-rows", "flip-columns"])
    """
    pool = list(QUIRKS) if names is None else [resolve_quirks(name)[0] for name in as_list(names)]
    pool = [name for name in pool if QUIRKS[name].same_pixels or not same_pixels]
    if not pool:
        raise RecipeError(f"There is no quirk to draw. Name one or more{' that keep the pixels' * same_pixels}.")
    return st.lists(st.sampled_from(pool), max_size=max_size, unique=True).map(_without_clashes)


def studies(
    quirks: st.SearchStrategy[tuple[str, ...]] | None = None, *, seeds: st.SearchStrategy[int] | None = None
) -> st.SearchStrategy[partial[ExpectedStudy]]:
    """Draw studies that are yet to be written.

    Args:
        quirks: A strategy from ``quirk_sets``. The default draws from all quirks.
        seeds: A strategy for seeds. The default has four, because a knee that was rendered lately is written far
            quicker.

    Returns:
        A strategy for functions that take a folder, write the study there and return its right answers. Keywords
        override the draw, as in ``write(folder, quirks=())``.

    Example:
        >>> @given(write=studies(quirk_sets(same_pixels=True)))
        ... def test_my_loader(tmp_path_factory, write):
        ...     study = write(tmp_path_factory.mktemp("study"))
        ...     assert_conforms(study, load(study.folder))
    """
    return st.builds(
        partial,
        st.just(write_study),
        quirks=quirk_sets() if quirks is None else quirks,
        seed=st.integers(0, 3) if seeds is None else seeds,
        side=st.sampled_from("LR"),
    )
