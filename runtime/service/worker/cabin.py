"""The cabin estimator, as a worker runs it."""

from edgepose.kernels.arrays import Image
from edgepose.maps.store.cabin_reference import read_cabin_reference
from edgepose.models.pair import FOR_A_CABIN
from edgepose.runtime.estimators.cabin.locator import CabinLocator
from edgepose.runtime.estimators.request import Request, Result
from edgepose.runtime.integrity.estimate import PairEvidence
from edgepose.runtime.service.config import Cabin, Networks, under_key
from edgepose.runtime.service.worker.networks import pair_network

_NETWORK_STEPS = 8.0


class CabinAdapter:
    colour, step_ms = False, 0.0

    def __init__(self, table: Cabin, networks: Networks) -> None:
        with under_key("cabin.reference"):
            reference = read_cabin_reference(table.reference)
        with under_key("cabin.model" if table.model else "cabin"):
            network = pair_network(table.model or FOR_A_CABIN, networks)
            self._locator = CabinLocator(reference, network, bridge=True)
        self._locator.warm_up()
        self.runs_on = self._locator.network.runs_on

    def measure(self, image: Image, request: Request) -> Result:
        estimate = self._locator.locate(image, request.from_scratch)
        evidence = estimate.evidence if isinstance(estimate.evidence, PairEvidence) else PairEvidence()
        return Result(estimate, "bridge" if evidence.links else "cabin", _NETWORK_STEPS if evidence.network else 1.0)

    def work_ahead(self, request: Request) -> None:
        """All of its work needs the image."""
