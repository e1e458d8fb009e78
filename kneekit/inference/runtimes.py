"""Which runtime runs each member, and on which devices."""

from collections.abc import Sequence

from kneekit.inference.replica import Replica
from kneekit.inference.settings import InferenceSettings
from kneekit.models.gpu_driver import gpus_asked_for
from kneekit.notices import Notice
from kneekit.packages.checks import StoredMember, require_plugins_installed


class RuntimeChoice:
    """Making one refuses what cannot work, as far as that shows without torch. Only :meth:`load` imports it."""

    def __init__(self, stored: Sequence[StoredMember], settings: InferenceSettings) -> None:
        self._stored, self._settings = stored, settings
        self.notices: list[Notice] = []
        gpus_asked_for(settings.device)
        for each in stored:
            require_plugins_installed(each.folder, each.member)

    def load(self) -> list[Replica]:
        """All the members, once for each device."""
        from kneekit.inference.torch_runtime import TorchLoader
        from kneekit.models.devices import device_notices, find_devices

        self.notices += device_notices(self._settings.device)
        replicas = []
        for device in map(str, find_devices(self._settings.device)):
            loader = TorchLoader(device, self._settings.precision)
            replicas.append(Replica(device, [loader.load(each) for each in self._stored]))
            self.notices += [notice for notice in loader.notices if notice not in self.notices]
        return replicas
