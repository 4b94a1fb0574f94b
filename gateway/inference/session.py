"""One loaded network: an image in, labelled numbers out."""

from dataclasses import dataclass

import numpy as np

from gateway.errors import GatewayError
from gateway.imaging.geometry import Floats, Grey
from gateway.inference.pack import Network, Output
from gateway.inference.runtime import Device, open_session
from gateway.inference.tensors import to_tensor


@dataclass(frozen=True)
class Prediction:
    scores: dict[str, float]
    maps: dict[str, Floats]


class Session:
    def __init__(self, network: Network, stored: bytes, device: Device, threads: int) -> None:
        self.network = network
        self._outputs = [output for output in (network.scores, network.maps) if output]
        self.labels = {label for output in self._outputs for label in output.labels}
        try:
            if device == "cuda":
                from gateway.inference.precision import to_float16  # slow to import

                stored = to_float16(stored)
            self._session = open_session(stored, device, threads)
            self.predict(np.eye(16, dtype=np.uint8))
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise GatewayError(
                f"{network.file} does not run as pack.toml describes it: {error}"
            ) from error

    def predict(self, image: Grey) -> Prediction:
        """One image at a time, so that a result never depends on its batch."""
        spec = self.network.input
        tensor = to_tensor(image, spec.size, spec.value_range, spec.channels)
        arrays = self._session.run([each.name for each in self._outputs], {spec.name: tensor[None]})
        scores = _labelled(self.network.scores, arrays[0])
        maps = _labelled(self.network.maps, arrays[-1])
        return Prediction({label: score.item() for label, score in scores.items()}, maps)


def _labelled(output: Output | None, batch: Floats) -> dict[str, Floats]:
    if output is None:
        return {}
    values = batch[0].astype(np.float32)
    if len(values) != len(output.labels):
        raise ValueError(f"{output.name} has {len(values)} values for {len(output.labels)} labels")
    if not np.isfinite(values).all():
        raise ValueError(f"{output.name} holds values that are not numbers")
    if output.activation == "sigmoid":
        values = np.exp(-np.logaddexp(np.float32(0), -values))
    elif output.activation == "softmax":
        values = np.exp(values - np.logaddexp.reduce(values, axis=0))
    elif values.min() < 0 or values.max() > 1:
        raise ValueError(f"{output.name} runs outside 0 to 1, so it needs an activation")
    return dict(zip(output.labels, values, strict=True))
