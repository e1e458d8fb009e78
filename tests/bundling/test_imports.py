from importlib import metadata
from sys import stdlib_module_names

import pytest
from packaging.utils import canonicalize_name

from kneekit.bundling.wheels import CARRIED, CARRIED_FOR_EXPORTS, FROM_IMAGE

# Imported only for merging sidecars, for a terminal, for --explain, for a cluster, or for tables that are not CSV.
NOT_IN_A_NOTEBOOK = {"scipy", "rich", "matplotlib", "distributed", "openpyxl", "pyarrow"}


def test_every_library_that_predict_can_import_is_in_the_image_or_the_bundle():
    graph = pytest.importorskip("grimp").build_graph("kneekit", include_external_packages=True, cache_dir=None)
    reached = set().union(*map(graph.find_upstream_modules, ["kneekit.cli.main", "kneekit.cli.commands.predict"]))
    libraries = {name.partition(".")[0] for name in reached} - {"kneekit", *stdlib_module_names, *NOT_IN_A_NOTEBOOK}
    owners, provided = (
        metadata.packages_distributions(),
        {*CARRIED, *CARRIED_FOR_EXPORTS, *FROM_IMAGE, "protobuf"},
    )  # onnx brings the last
    assert {"imagecodecs", "timm"} <= libraries
    assert [name for name in libraries if provided.isdisjoint(map(canonicalize_name, owners[name]))] == []
