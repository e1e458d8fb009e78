"""Which runtime runs each member, and on which devices. torch is imported only if a member needs it."""

from collections.abc import Sequence

from kneekit.errors import ModelError, PackageError
from kneekit.inference.replica import Replica, RunningMember
from kneekit.inference.settings import InferenceSettings
from kneekit.models.gpu_driver import gpus_asked_for, may_have_gpu
from kneekit.notices import Code, Notice
from kneekit.packages.checks import StoredMember, require_plugins_installed
from kneekit.packages.export.files import StaleExportError, has_export, int8_checksum, read_export
from kneekit.packages.export.libraries import import_onnx


class RuntimeChoice:
    """``auto`` is torch on a GPU. On a CPU it is ONNX Runtime for the members with an export, and torch for the rest.

    Making one refuses what can be seen at once not to work. The imports and the loading wait for :meth:`load`.
    """

    def __init__(self, stored: Sequence[StoredMember], settings: InferenceSettings) -> None:
        self._stored, self._settings = stored, settings
        self.notices: list[Notice] = []
        gpus_asked_for(settings.device)
        insists_on_gpu = settings.device not in ("auto", "cpu")
        if settings.runtime == "onnx" and insists_on_gpu:
            raise ModelError(
                f"--runtime onnx: runs on the CPU only. Leave out either that or --device {settings.device}."
            )
        if insists_on_gpu and not may_have_gpu():
            self._devices()  # which says what is wrong, before the studies are indexed
        for each in stored:
            is_exported = has_export(each.folder, each.member)
            if settings.runtime == "onnx" and not is_exported:
                remedy = f"Run `kneekit export {each.folder}`, or leave --runtime out."
                raise PackageError(f"{each.folder}: {each.member.name} has no ONNX model. {remedy}")
            if settings.runtime == "torch" or not is_exported:
                require_plugins_installed(each.folder, each.member)

    def arithmetic(self) -> str:
        """What is known, without loading a model, to move the scores by more than a rounding error."""
        settings = self._settings
        if settings.runtime != "onnx" and settings.device != "cpu" and may_have_gpu():
            return "" if settings.precision == "auto" else settings.precision
        if settings.runtime == "torch" or settings.precision == "fp32":
            return ""
        return " ".join(sorted(filter(None, (int8_checksum(each.folder, each.member) for each in self._stored))))

    def load(self) -> list[Replica]:
        """All the members, once for each device."""
        settings = self._settings
        needs_no_gpu = settings.runtime == "onnx" or settings.device == "cpu"
        devices = ["cpu"] if needs_no_gpu or not may_have_gpu() else self._devices()
        by_onnx = self._load_exports() if devices == ["cpu"] and settings.runtime != "torch" else {}
        if len(by_onnx) == len(self._stored):
            return [Replica("cpu", list(by_onnx.values()))]
        from kneekit.inference.torch_runtime import TorchLoader

        replicas = []
        for device in devices:
            loader = TorchLoader(device, settings.precision)
            replicas.append(Replica(device, [by_onnx.get(each.name) or loader.load(each) for each in self._stored]))
            self.notices += [notice for notice in loader.notices if notice not in self.notices]
        return replicas

    def _devices(self) -> list[str]:
        from kneekit.models.devices import device_notices, find_devices

        self.notices += device_notices(self._settings.device)
        return list(map(str, find_devices(self._settings.device)))

    def _load_exports(self) -> dict[str, RunningMember]:
        """By member name. An export that is damaged is refused, as damaged weights are."""
        if not any(has_export(each.folder, each.member) for each in self._stored):
            return {}
        loaded = {}
        for each in self._stored:
            if not has_export(each.folder, each.member):
                self._leave_to_torch(each, "has no ONNX model, unlike other members")
                continue
            try:
                loaded[each.name] = self._load_export(each)
            except (ModelError, StaleExportError) as error:
                if self._settings.runtime == "onnx":
                    raise
                is_stale = isinstance(error, StaleExportError)
                problem = (
                    "has an export of other weights than it has now"
                    if is_stale
                    else "has an export, but ONNX Runtime is missing"
                )
                self._leave_to_torch(each, problem, private=str(error))
        return loaded

    def _load_export(self, stored: StoredMember) -> RunningMember:
        import_onnx()
        from kneekit.packages.export.scorer import checked_scorer

        export = read_export(stored.folder, stored.member)
        int8 = export.has_int8 and self._settings.precision != "fp32"
        scorer = checked_scorer(stored.folder, stored.member, export, int8=int8)
        return RunningMember(stored.renamed, scorer, "onnx-int8" if int8 else "onnx")

    def _leave_to_torch(self, stored: StoredMember, problem: str, private: str = "") -> None:
        self.notices.append(Notice(Code.NOT_EXPORTED, f"{problem}, so torch runs it", stored.name, private))
