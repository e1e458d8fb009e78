"""Packages that are made without training, and exports that are changed as a stranger could change them."""

import hashlib
from dataclasses import replace

import onnx

from kneekit.imaging.fingerprint import pixel_fingerprint
from kneekit.packages.export.files import read_export, write_export
from kneekit.packages.fingerprint import model_fingerprint
from kneekit.packages.manifest import Member, is_package, read_members, uid_hash, write_members
from kneekit.packages.members import tensors_to_bytes


def add_model(package, name, model, trained_on=()):
    """List a model in a package as it is, in place of any member of that name."""
    weights = tensors_to_bytes(model.state_dict())
    package.mkdir(exist_ok=True)
    (package / f"{name}.safetensors").write_bytes(weights)
    member = Member(
        name=name,
        weights=f"{name}.safetensors",
        sha256=hashlib.sha256(weights).hexdigest(),
        recipe=model.recipe,
        findings=model.findings,
        model_fingerprint=model_fingerprint(model),
        pixel_fingerprint=pixel_fingerprint(model.recipe.image),
        fold=None,
        epoch=1,
        holdout_auc=None,
        trained_on=list(map(uid_hash, trained_on)),
    )
    others = [other for other in read_members(package) if other.name != name] if is_package(package) else []
    write_members(package, [*others, member])
    return member


def rewrite_graph(package, member, graph, change):
    """Apply ``change`` to one of the member's ONNX models, and make the checksums good."""
    export = read_export(package, member)
    model = onnx.ModelProto.FromString(export.graphs[graph])
    change(model)
    write_export(package, member, replace(export, graphs={**export.graphs, graph: model.SerializeToString()}), 0o666)
