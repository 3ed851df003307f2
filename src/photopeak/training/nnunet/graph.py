"""One fold's U-Net as an ONNX graph, built from its weights and the plans' layout alone."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from photopeak.errors import RefusalError
from photopeak.imaging import Array
from photopeak.training.nnunet.plans import Architecture

_OPSET, _IR_VERSION = 17, 8
_WRAPPERS = re.compile(r"^((module|_orig_mod)\.)+")
_NOT_NEEDED = re.compile(
    r"^decoder\.(encoder|seg_layers|organ_seg_layers)\.|\.all_modules\.|\.num_batches_tracked$"
)
"""Second names of the same tensors, and what only training uses."""
_MERGED_FROM_VOXELS = 24**3
"""Below this, a merged kernel's larger weights cost more than its fewer products save."""


@dataclass(frozen=True)
class _Maps:
    """A tensor of the graph."""

    name: str
    channels: int
    shape: tuple[int, ...]

    @property
    def values(self) -> int:
        return self.channels * math.prod(self.shape)


@dataclass(frozen=True)
class Exported:
    onnx: bytes
    head: Array | None
    """Each score's weights and bias, where the graph stops at the features."""
    operations: int
    network_bytes: int


class UNetGraph:
    """`order` has the trained network's axis for each of the graph's, which saves transposing."""

    def __init__(
        self, weights: Mapping[str, Tensor], architecture: Architecture, order: Sequence[int]
    ) -> None:
        self._unused = {_WRAPPERS.sub("", key): value for key, value in weights.items()}
        self._architecture, self._order = architecture, order
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._operations = self._weights = self._largest = 0

    def exported(
        self, channels: int, patch: tuple[int, ...], scoring: Array, may_stop_early: bool
    ) -> Exported:
        """The network. `scoring` is the matrix that turns its logits into the scores to give.

        The head is linear, so patches' features can be averaged in place of their scores.
        With `may_stop_early`, the graph gives those if they are fewer.
        """
        features = self._decoded(self._encoded(_Maps("patch", channels, patch)))
        last = f"decoder.seg_layers.{len(self._architecture.decoder_depths) - 1}"
        kernel = self._take(f"{last}.weight", scoring.shape[1], features.channels, 1, 1, 1)
        head = scoring @ np.c_[kernel[:, :, 0, 0, 0], self._take(f"{last}.bias", len(kernel))]
        if left := [key for key in self._unused if not _NOT_NEEDED.search(key)]:
            raise _misfit(f"it also has {left[0]}")
        stops_early = may_stop_early and len(head) > features.channels
        outputs = features
        if not stops_early:
            outputs = self._convolved(features, head[:, :-1, None, None, None], head[:, -1])
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, count, *patch))]
            for name, count in (("patch", channels), (outputs.name, outputs.channels))
        ]
        graph = helper.make_graph(self._nodes, "nnunet", ends[0], ends[1], self._constants)
        self._constants.clear()
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        # The runtime holds the weights as stored and as it arranges them, and four maps at once.
        network_bytes = 4 * (3 * self._weights + 4 * self._largest + 2 * outputs.values)
        return Exported(
            model.SerializeToString(),
            head if stops_early else None,
            self._operations,
            network_bytes,
        )

    def _encoded(self, maps: _Maps) -> list[_Maps]:
        plan, skips = self._architecture, []
        if plan.is_residual:
            maps = self._activated(self._layer(maps, "encoder.stem.convs.0"))
        for stage, depth in enumerate(plan.encoder_depths):
            for number in range(depth):
                stride = (1, 1, 1) if number else self._stride(stage)
                if plan.is_residual:
                    maps = self._block(maps, f"encoder.stages.{stage}.blocks.{number}", stride)
                else:
                    maps = self._layer(maps, f"encoder.stages.{stage}.0.convs.{number}", stride)
                maps = self._activated(maps)
            skips.append(maps)
        return skips

    def _block(self, maps: _Maps, name: str, stride: tuple[int, ...]) -> _Maps:
        changed = self._activated(self._layer(maps, f"{name}.conv1", stride))
        changed = self._layer(changed, f"{name}.conv2")
        if is_pooled := max(stride) > 1:
            pooled = self._node("AveragePool", maps, kernel_shape=stride, strides=stride)
            maps = _Maps(pooled.name, maps.channels, changed.shape)
        if maps.channels != changed.channels:
            maps = self._layer(maps, f"{name}.skip.{int(is_pooled)}")
        return self._node("Add", changed, maps)

    def _decoded(self, skips: list[_Maps]) -> _Maps:
        maps = skips.pop()
        for stage, depth in enumerate(self._architecture.decoder_depths):
            stride, name = self._stride(len(skips)), f"decoder.stages.{stage}.convs"
            maps = self._joined(maps, skips.pop(), stage, stride)
            maps = self._activated(self._normalised(maps, f"{name}.0"))
            for number in range(1, depth):
                maps = self._activated(self._layer(maps, f"{name}.{number}"))
        return maps

    def _joined(self, coarse: _Maps, skip: _Maps, stage: int, stride: tuple[int, ...]) -> _Maps:
        """The convolution of the enlarged maps beside the skip's, as a sum of one over each.

        Nothing bends between the enlarging and that convolution, so the two can be one kernel,
        with about half of the products.
        """
        width, name = skip.channels, f"decoder.transpconvs.{stage}"
        enlarging = self._take(f"{name}.weight", coarse.channels, width, *stride)
        bias = self._bias(name, width)
        name = f"decoder.stages.{stage}.convs.0.conv"
        kernel = self._take(f"{name}.weight", width, 2 * width, None, None, None)
        across = self._convolved(skip, kernel[:, width:], self._bias(name, width))
        if math.prod(skip.shape) < _MERGED_FROM_VOXELS:
            enlarged = self._enlarged(coarse, enlarging, bias, skip.shape)
            return self._node("Add", across, self._convolved(enlarged, kernel[:, :width]))
        # The bias is absent from the zeros around the patch, so it becomes a channel of ones.
        sides = np.array([0] * 6 + [1] + [0] * 3, np.int64)
        padded = self._node("Pad", coarse, sides, np.array(1, np.float32))
        biases = np.broadcast_to(bias[:, None, None, None], enlarging.shape[1:])
        merged = _merged(np.concatenate([enlarging, [biases]]), kernel[:, :width])
        coarse = _Maps(padded.name, coarse.channels + 1, coarse.shape)
        return self._node("Add", across, self._enlarged(coarse, merged, 0 * bias, skip.shape))

    def _layer(self, maps: _Maps, name: str, stride: tuple[int, ...] = (1, 1, 1)) -> _Maps:
        kernel = self._take(f"{name}.conv.weight", None, maps.channels, None, None, None)
        bias = self._bias(f"{name}.conv", len(kernel))
        return self._normalised(self._convolved(maps, kernel, bias, stride), name)

    def _normalised(self, maps: _Maps, name: str) -> _Maps:
        name, epsilon = f"{name}.norm", self._architecture.epsilon
        scale = np.ones(maps.channels, np.float32)
        if f"{name}.weight" in self._unused:
            scale = self._take(f"{name}.weight", maps.channels)
        bias = self._bias(name, maps.channels)
        if f"{name}.running_mean" not in self._unused:
            return self._node("InstanceNormalization", maps, scale, bias, epsilon=epsilon)
        seen = [self._take(f"{name}.running_{one}", maps.channels) for one in ("mean", "var")]
        return self._node("BatchNormalization", maps, scale, bias, *seen, epsilon=epsilon)

    def _activated(self, maps: _Maps) -> _Maps:
        return self._node("LeakyRelu", maps, alpha=float(self._architecture.slope))

    def _convolved(
        self,
        maps: _Maps,
        kernel: Array,
        bias: Array | None = None,
        stride: tuple[int, ...] = (1, 1, 1),
    ) -> _Maps:
        if not all(size % 2 for size in kernel.shape[2:]):
            raise _misfit(f"it has a kernel of {kernel.shape[2:]}")
        pads = [size // 2 for size in kernel.shape[2:]] * 2
        constants = [one.astype(np.float32) for one in (kernel, bias) if one is not None]
        name = self._node("Conv", maps, *constants, strides=stride, pads=pads).name
        shape = tuple(size // step for size, step in zip(maps.shape, stride, strict=True))
        self._operations += 2 * kernel.size * math.prod(shape)
        return _Maps(name, len(kernel), shape)

    def _enlarged(self, maps: _Maps, kernel: Array, bias: Array, shape: tuple[int, ...]) -> _Maps:
        stride = np.floor_divide(shape, maps.shape)
        pads = ((kernel.shape[2:] - stride) // 2).tolist() * 2
        node = self._node("ConvTranspose", maps, kernel, bias, strides=stride.tolist(), pads=pads)
        self._operations += 2 * kernel.size * math.prod(maps.shape)
        return _Maps(node.name, kernel.shape[1], shape)

    def _node(self, kind: str, maps: _Maps, *others: _Maps | Array, **attributes: Any) -> _Maps:
        """The new node's output, with the size of its first input."""
        inputs = [maps.name]
        for one in others:
            inputs.append(one.name if isinstance(one, _Maps) else f"c{len(self._constants)}")
            if not isinstance(one, _Maps):
                self._constants.append(numpy_helper.from_array(one, inputs[-1]))
                self._weights += one.size
        name, self._largest = f"n{len(self._nodes)}", max(self._largest, maps.values)
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return _Maps(name, maps.channels, maps.shape)

    def _stride(self, stage: int) -> tuple[int, ...]:
        return tuple(self._architecture.strides[stage][axis] for axis in self._order)

    def _bias(self, name: str, size: int) -> Array:
        key = f"{name}.bias"
        return self._take(key, size) if key in self._unused else np.zeros(size, np.float32)

    def _take(self, key: str, *sizes: int | None) -> Array:
        """A tensor, with its axes in the graph's order. A size of None may be any."""
        if key not in self._unused:
            raise _misfit(f"it has no {key}")
        values = self._unused.pop(key).detach().float().numpy()
        if values.ndim == len(sizes) == 5:
            values = values.transpose(0, 1, *(2 + axis for axis in self._order))
        if values.ndim != len(sizes) or any(
            wanted not in (None, size) for wanted, size in zip(sizes, values.shape, strict=True)
        ):
            expected = " × ".join(str(size or "any") for size in sizes)
            raise _misfit(f"its {key} is {' × '.join(map(str, values.shape))}, not {expected}")
        if not np.isfinite(values).all():
            cause = f"The checkpoint's {key} holds values that are not numbers."
            raise RefusalError(cause, "Import a model whose training ended well.", "damaged")
        return values


def _merged(enlarging: Array, kernel: Array) -> Array:
    """The transposed convolution that does the work of one followed by a convolution."""
    size = kernel.shape[2:]
    merged = np.zeros((len(enlarging), len(kernel), *np.add(enlarging.shape[2:], size) - 1))
    for tap in np.ndindex(enlarging.shape[2:]):
        box = (slice(start, start + length) for start, length in zip(tap, size, strict=True))
        turned = np.flip(kernel, (2, 3, 4)).astype(float)
        merged[:, :, *box] += np.tensordot(enlarging[:, :, *tap], turned, (1, 1))
    return merged.astype(np.float32)


def _misfit(how: str) -> RefusalError:
    return RefusalError(
        f"The checkpoint is not the network that plans.json and dataset.json describe: {how}.",
        "Photopeak runs PlainConvUNet and ResidualEncoderUNet as nnU-Net builds them.",
        "conflict",
    )
