"""Running an ONNX network."""

import math
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from photopeak.errors import RefusalError
from photopeak.imaging import Array
from photopeak.workers import network_threads

Network = Callable[[Array], Array]
"""From one scan's or picture's channels to the outputs, with no batch axis on either."""

SIZE_STEP = 8
"""The networks halve each axis three times."""
_SLAB_SLICES, _CONTEXT_SLICES = 192, 24


class _Turns:
    """Networks run one at a time, and only the latest keeps its working memory.

    Two threads that enter OpenVINO's first inference together can deadlock.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Any = None

    def run(self, compiled: Any, batch: Array) -> Array:
        with self._lock:
            if self._latest not in (None, compiled):
                self._latest.release_memory()
            self._latest = compiled
            request = compiled.create_infer_request()
            return np.asarray(request.infer(batch, share_inputs=True, share_outputs=True)[0])


_TURNS = _Turns()


def on_any_size(network: Network) -> Network:
    """Pads a scan to fit the network, and takes a long one in slabs so that memory is bounded."""

    def in_slabs(channels: Array) -> Array:
        _, slices, rows, columns = channels.shape
        padding = [(0, -size % SIZE_STEP) for size in (rows, columns)]
        slabs = math.ceil(slices / _SLAB_SLICES)
        step, outputs = SIZE_STEP * math.ceil(slices / slabs / SIZE_STEP), None
        for start in range(0, slices, step):
            before = min(start, _CONTEXT_SLICES)
            slab = channels[:, start - before : start + step + _CONTEXT_SLICES]
            slab = np.pad(slab, [(0, 0), (0, -slab.shape[1] % SIZE_STEP), *padding], mode="edge")
            slab = network(slab)[:, before : before + min(step, slices - start), :rows, :columns]
            if slabs == 1:
                return slab
            if outputs is None:
                outputs = np.empty((len(slab), slices, rows, columns), slab.dtype)
            outputs[:, start : start + step] = slab
        assert outputs is not None
        return outputs

    return in_slabs


def compile_network(path: Path) -> Network:
    compiled = _compiled(path, "f32")
    is_3d = compiled.input().partial_shape.rank.get_length() == 5
    return on_any_size(_as_network(compiled)) if is_3d else _as_network(compiled)


def compile_patch_network(path: Path, in_bfloat16: bool) -> Network:
    """A network for patches of one size, as an imported model's are."""
    return _as_network(_compiled(path, "bf16" if in_bfloat16 else "f32"))


def has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _compiled(path: Path, precision: str) -> Any:
    # Left alone, OpenVINO takes bfloat16 on some CPUs, and results would depend on the machine.
    settings = {"INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
    if threads := network_threads():
        settings["INFERENCE_NUM_THREADS"] = threads
    try:
        return _core().compile_model(path, "CPU", settings)
    except RuntimeError:
        raise RefusalError(
            f"{path} is not an ONNX network.", "Train the model again.", "damaged", "models"
        ) from None


def _as_network(compiled: Any) -> Network:
    def predict(channels: Array) -> Array:
        return np.asarray(_TURNS.run(compiled, np.ascontiguousarray(channels[None], np.float32))[0])

    return predict


@cache
def _core() -> Any:
    # OpenVINO would import its converter, which reports that import to Intel.
    converter = "openvino.tools.ovc"
    sys.modules.setdefault(converter, None)  # type: ignore[arg-type]
    import openvino

    if sys.modules[converter] is None:
        del sys.modules[converter]
    return openvino.Core()
