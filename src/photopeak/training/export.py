"""A trained U-Net as an ONNX file that takes a scan of any size."""

import logging
import warnings

import torch
from torch import nn

from photopeak.models.runtime import SIZE_STEP
from photopeak.training.network import UNet


def to_onnx(network: UNet, channels: int) -> bytes:
    model = nn.Sequential(network, nn.Softmax(dim=1)).cpu().eval()
    model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    sample = torch.zeros(1, channels, 2 * SIZE_STEP, 3 * SIZE_STEP, 4 * SIZE_STEP)
    sizes = {axis: SIZE_STEP * torch.export.Dim(name) for axis, name in enumerate("zyx", 2)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (sample,),
            input_names=["channels"],
            output_names=["probabilities"],
            dynamic_shapes=(sizes,),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    return bytes(proto.SerializeToString())
