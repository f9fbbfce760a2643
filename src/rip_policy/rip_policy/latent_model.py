"""One policy for all rigs: a small hypernetwork from the latent to the policy's weights.

It travels in the metadata of an ordinary policy file, whose own weights are the reference rig's.
Folding writes another rig's in their place, so what runs is the same plain network.
"""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from rip_common.identified import Adapted
from rip_common.rig import Rig
from rip_common.settings import Settings
from rip_policy.latent import Latent, first_latent, offset_latent
from rip_policy.metadata import PAIRS_KEY
from rip_policy.onnx_file import OnnxFile, damaged, parse_model
from rip_policy.policy import Policy

log = logging.getLogger(__name__)

LATENT_MODEL_KEY = "rip.latent_model"

_SAME_RIG = 0.05  # on each number of the latent: more than two set-ups of one rig differ by

Matrix = tuple[tuple[float, ...], ...]


def basis(embedding: Any, latent: Any, xp: Any) -> Any:
    """Every weight that depends on the latent is linear in these. `latent` is [number, ...]."""
    affine = xp.concatenate([latent, xp.ones_like(latent[:1])])
    return xp.concatenate([xp.tanh(embedding @ affine), affine])


class LatentModel(Settings):
    """The hypernetwork's weights.

    The policy's first layer is fixed. Each matrix from `log_gains` on multiplies the basis.
    """

    version: Literal[1] = 1
    bounds: Matrix  # the lowest and the highest latent of training
    similarity: Matrix  # the part of `log_gains` that follows from physics, at any latent
    embedding: Matrix
    hidden: Matrix  # the second layer's weights, but for the linear law's row
    log_gains: Matrix  # on each of the second layer's inputs, and then on the action
    linear: Matrix
    bias: Matrix
    readout: Matrix

    @model_validator(mode="after")
    def _has_matching_shapes(self) -> "LatentModel":
        try:
            self.weights(np.zeros(len(Latent._fields)))
        except (ValueError, IndexError) as error:
            raise ValueError("its matrices do not fit together") from error
        return self

    @classmethod
    def of(cls, policy: Policy) -> "LatentModel | None":
        """The model that a loaded policy was folded from, if any."""
        model: LatentModel | None = getattr(policy, "latent_model", None)
        return model

    @property
    def name(self) -> str:
        """An offset means something only to the model that it was found for."""
        return hashlib.sha256(np.array(self.readout, "<f4").tobytes()).hexdigest()[:12]

    def adapted(self, rig: Rig, offset: Sequence[float]) -> Adapted:
        """What the rig file holds for an offset."""
        values = {"model": self.name, "first_latent": first_latent(rig).tolist()}
        return Adapted.model_validate(values | {"offset": [round(float(x), 3) for x in offset]})

    def applies(self, rig: Rig) -> bool:
        """Whether the rig file holds an offset that was found for this model and this rig."""
        if not rig.adapted or rig.adapted.model != self.name:
            return False
        return bool(np.allclose(rig.adapted.first_latent, first_latent(rig), 0, _SAME_RIG))

    def latent_for(self, rig: Rig) -> NDArray[np.float64]:
        if rig.adapted and self.applies(rig):
            return offset_latent(first_latent(rig), rig.adapted.offset)
        if rig.adapted:
            log.warning(
                "The rig's measurements or the policy have changed since rip adapt ran, so what "
                "it found is not used. Run it again, or delete 'adapted' from the rig file."
            )
        return first_latent(rig)

    def weights(self, latent: NDArray[np.float64]) -> dict[str, NDArray[np.float64]]:
        """By their names in the file."""
        low, high = np.array(self.bounds)
        terms = basis(np.array(self.embedding), latent.clip(low, high), np)
        gains = np.exp(np.array(self.similarity) @ latent + np.array(self.log_gains) @ terms)
        return {
            "weight_1": np.vstack([self.hidden, np.array(self.linear) @ terms]) * gains[:-1],
            "bias_1": np.array(self.bias) @ terms,
            "weight_2": np.array(self.readout) @ terms * gains[-1],
        }

    def folded(self, file: OnnxFile, latent: NDArray[np.float64]) -> OnnxFile:
        """A plain policy for that latent, which no longer carries this model."""
        model, weights = parse_model(file.path, file.data), self.weights(latent)
        tensors = {tensor.name: tensor for tensor in model.graph.initializer}
        for name, values in weights.items():
            data = values.astype("<f4").tobytes()
            if name not in tensors or len(tensors[name].raw_data) != len(data):
                raise damaged(file.path)
            tensors[name].raw_data = data
        for entry in list(model.metadata_props):
            if entry.key in (LATENT_MODEL_KEY, PAIRS_KEY):
                model.metadata_props.remove(entry)
        return OnnxFile(file.path, model.SerializeToString(), file.sha256)
