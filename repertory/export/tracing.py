"""Turns a graph into an ONNX model with torch's exporter."""

import contextlib
import io
import logging
import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx
import torch
from torch.distributions import Distribution
from torch.export import Dim, ExportedProgram

import repertory
from repertory.errors import InputError
from repertory.export.graph import Graph

_OPSET = 18
_BATCH = "batch"
# The exporter takes a size of 0 or 1 for a constant.
_EXAMPLES = 2
_NOT_THE_USERS = (
    *(f"{Path(package.__file__ or '').parent}/" for package in (repertory, torch)),
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    "<",
)


def trace(graph: Graph, what: str) -> onnx.ModelProto:
    """Exports a graph, or refuses with the cause. `what` names the policy in that message."""
    try:
        with _quiet(), _unchecked_distributions():
            program = torch.onnx.export(
                _captured(graph),
                input_names=[field.name for field in graph.inputs],
                output_names=graph.outputs,
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
            assert program is not None
            model: onnx.ModelProto = program.model_proto
    except Exception as error:
        raise InputError(
            f"ONNX cannot express {what}: {_cause(error)}\nA network or algorithm of your own must "
            "not branch on a tensor's values or on the size of the batch, or leave torch for "
            "NumPy. If none does, upgrade torch and onnxscript, or export with --weights-json."
        ) from None
    _tidy(model)
    return model


def _captured(graph: Graph) -> ExportedProgram:
    """Captures a graph for any batch size. By itself, `torch.onnx.export` settles for one."""
    examples = [
        torch.ones(_EXAMPLES, *field.shape, dtype=getattr(torch, field.dtype))
        for field in graph.inputs
    ]
    shapes = ([{0: Dim(_BATCH)}] * len(examples),)
    try:
        return torch.export.export(graph, (examples,), dynamic_shapes=shapes, strict=False)
    except Exception as error:
        # The strict way is slower and knows less of Python, but can follow `len(tensor)`.
        with contextlib.suppress(Exception):
            return torch.export.export(graph, (examples,), dynamic_shapes=shapes, strict=True)
        raise error


def _tidy(model: onnx.ModelProto) -> None:
    """Drops the exporter's notes, which have this machine's paths, and names the batch's axis."""
    graph = model.graph
    values = [*graph.input, *graph.output, *graph.value_info]
    for part in (graph, *graph.node, *graph.initializer, *values):
        part.ClearField("metadata_props")
    symbol = graph.input[0].type.tensor_type.shape.dim[0].dim_param
    for value in values:
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param == symbol:
                axis.dim_param = _BATCH


def _cause(error: BaseException) -> str:
    """Returns the deepest error's first line, and the line of the user's code behind it."""
    while error.__cause__:
        error = error.__cause__
    line = str(error).strip().partition("\n")[0][:300] or type(error).__name__
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith(_NOT_THE_USERS)]
    return line + (f"\n  {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else "")


@contextlib.contextmanager
def _unchecked_distributions() -> Iterator[None]:
    """Turns off distributions' checks of arguments, which branch on values as no graph can."""
    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    before, sink = logging.root.manager.disable, io.StringIO()
    logging.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stdout(sink),
            contextlib.redirect_stderr(sink),
        ):
            yield
    finally:
        logging.disable(before)
