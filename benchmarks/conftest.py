"""Benchmarks time kneekit beside a peer in the same run. Their figures are printed at the end; none is asserted."""

import functools

import pytest

from kneekit.workflows.synth import synth

_FIGURES = pytest.StashKey[list]()


@pytest.fixture
def figures(request, benchmark):
    """``figures(ratio=7.5)`` keeps a figure for the summary and for ``--benchmark-json``."""

    def keep(**values):
        benchmark.extra_info.update(values)

    yield keep
    request.config.stash.setdefault(_FIGURES, []).append((request.node.name, benchmark.extra_info))


@pytest.fixture(scope="session")
def real_size(tmp_path_factory):
    """``real_size(syntax)`` is a root of four phantom studies of real size, with full headers."""

    @functools.cache
    def root(syntax="explicit"):
        folder = tmp_path_factory.mktemp(syntax) / "data"
        synth(folder, 4, test_studies=0, size="real", syntax=syntax)
        return folder

    return root


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


def pytest_terminal_summary(terminalreporter, config):
    for name, values in config.stash.get(_FIGURES, []):
        terminalreporter.section(name, "-")
        for key, value in values.items():
            terminalreporter.line(f"{key.replace('_', ' ')}: {f'{value:.4g}' if isinstance(value, float) else value}")
