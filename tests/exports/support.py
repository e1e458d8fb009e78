"""Exports that are changed as a stranger could change them."""

from dataclasses import replace

import onnx

from kneekit.packages.export.files import read_export, write_export


def rewrite_graph(package, member, graph, change):
    """Apply ``change`` to one of the member's ONNX models, and make the checksums good."""
    export = read_export(package, member)
    model = onnx.ModelProto.FromString(export.graphs[graph])
    change(model)
    write_export(package, member, replace(export, graphs={**export.graphs, graph: model.SerializeToString()}), 0o666)
