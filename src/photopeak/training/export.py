"""Trained networks as ONNX files."""

import logging
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

_HALVED_FROM_VALUES = 1000


def exported(model: nn.Module, sample: Tensor, free_sizes: dict[int, Any], halved: bool) -> bytes:
    model.cpu().eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (sample,),
            input_names=["channels"],
            output_names=["outputs"],
            dynamic_shapes=(free_sizes,),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    if halved:
        _store_weights_in_16_bits(graph)
    return bytes(proto.SerializeToString())


def _store_weights_in_16_bits(graph: onnx.GraphProto) -> None:
    """That halves the file. The network still computes in 32."""
    for stored in graph.initializer:
        values, name = onnx.numpy_helper.to_array(stored), stored.name
        if values.dtype == np.float32 and values.size >= _HALVED_FROM_VALUES:
            stored.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}.16"))
            cast = onnx.helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
