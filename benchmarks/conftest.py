"""Benchmarks time kneekit beside a peer in the same run. They assert accuracy and memory, and never a time."""

import functools

import pytest

from kneekit.workflows.synth import synthesise


@pytest.fixture
def figures(request, benchmark, capsys):
    """``figures(ratio=7.5)`` keeps a figure for ``--benchmark-json``, and prints it when the benchmark ends."""
    yield lambda **values: benchmark.extra_info.update(values)
    with capsys.disabled():
        print(f"\n{request.node.name}")
        for key, value in benchmark.extra_info.items():
            print(f"  {key.replace('_', ' ')}: {f'{value:.4g}' if isinstance(value, float) else value}")


@pytest.fixture(scope="session")
def real_size(tmp_path_factory):
    """``real_size(syntax)`` is a root of four phantom studies of real size, with full headers."""

    @functools.cache
    def root(syntax="explicit"):
        folder = tmp_path_factory.mktemp(syntax) / "data"
        synthesise(folder, 4, test_studies=0, size="real", syntax=syntax)
        return folder

    return root


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")
