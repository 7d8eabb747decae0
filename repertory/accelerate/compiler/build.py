"""Compiles segments with Inductor, in a process of its own, so that no failure can harm a run.

Its input is a JSON object that gives each library's path its source.
"""

import json
import operator
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch._inductor
from torch import Tensor, fx
from torch._inductor import ir, lowering, mkldnn_ir

from repertory.accelerate.compiler.cache import load

_OPTIONS = {
    # Loops take as many threads as torch has when they run, if they are long enough for two.
    "cpp.dynamic_threads": True,
    "cpp.threads": 2,
    "cpp.min_chunk_size": 2**14,
    "pattern_matcher": False,  # It would join a product and its bias again.
    "emulate_precision_casts": True,  # It would skip a rounding that float32 follows.
    "compile_threads": 1,
}

# Torch copies the bias to every row before it multiplies. Added afterwards, it joins the loop of
# the activation and costs nothing.
_WITHOUT_BIAS = {
    "aten.addmm.default": torch.ops.aten.mm.default,
    "aten.baddbmm.default": torch.ops.aten.bmm.default,
}


def build(source: dict[str, Any], path: Path) -> None:
    """The library is kept only once it has given the results that the operations do."""
    graph, inputs = graph_of(source), [_example(*about) for _, *about in source["inputs"]]
    with tempfile.TemporaryDirectory() as folder:
        options = _OPTIONS | {"aot_inductor.output_path": f"{folder}/segment.so"}
        library = Path(str(torch._inductor.aot_compile(graph, tuple(inputs), options=options)))
        for found, wanted in zip(load(library)(inputs), graph(*inputs), strict=True):
            # A sum in another order can round to the neighbouring bfloat16.
            share = 1e-2 if wanted.dtype == torch.bfloat16 else 1e-3
            tolerance = share * float(wanted.float().nan_to_num(0, 0, 0).abs().max()) + 1e-6
            torch.testing.assert_close(found, wanted, rtol=1e-3, atol=tolerance, equal_nan=True)
            strides = zip(wanted.shape, found.stride(), wanted.stride(), strict=True)
            assert all(size < 2 or ours == theirs for size, ours, theirs in strides), (
                "layouts differ"
            )
        # Another run may be writing the same one, so the file gets its name only when it is whole.
        shutil.copy(library, own := path.with_suffix(f".{Path(folder).name}"))
        own.replace(path)


def graph_of(source: dict[str, Any]) -> fx.GraphModule:
    graph = fx.Graph()
    nodes = {name: graph.placeholder(f"x{name}") for name, *_ in source["inputs"]}

    def argument(value: Any) -> Any:
        if isinstance(value, dict):
            return nodes[value["tensor"]] if "tensor" in value else getattr(torch, value["torch"])
        return list(map(argument, value)) if isinstance(value, list) else value

    def keep(result: Any, node: fx.Node) -> None:
        if isinstance(result, dict):
            nodes[result["tensor"]] = node
        elif isinstance(result, list):
            for place, part in enumerate(result):
                keep(part, graph.call_function(operator.getitem, (node, place)))

    for name, args, kwargs, result in source["operations"]:
        named = {key: argument(value) for key, value in kwargs.items()}
        given = (*argument(args),)
        if name in _WITHOUT_BIAS and not named:
            product = graph.call_function(_WITHOUT_BIAS[name], given[1:])
            name, given = "aten.add.Tensor", (product, given[0])
        keep(result, graph.call_function(operator.attrgetter(name)(torch.ops), given, named))
    graph.output(tuple(nodes[name] for name, *_ in source["outputs"]))
    return fx.GraphModule(torch.nn.Module(), graph)


def _example(dtype: dict[str, str], shape: list[int], strides: list[int]) -> Tensor:
    """Whole numbers are 0, which any index may be."""
    size = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    memory = torch.rand(max(size, 1)).div(8).to(getattr(torch, dtype["torch"]))
    return memory.as_strided(shape, strides)


def _allow_onednn_products() -> None:
    """Inductor's own rule for them is for inference, and takes only weights that are constant."""

    def lowered(*args: Any) -> Any:
        return ir.TensorBox.create(mkldnn_ir.LinearUnary.create(*args))  # type: ignore[no-untyped-call]

    if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        lowering.lowerings[torch.ops.mkldnn._linear_pointwise.default] = lowered


def main() -> None:
    _allow_onednn_products()
    torch.set_num_threads(2)  # So that the check covers parallel loops.
    torch.manual_seed(0)
    with torch.no_grad():
        for path, source in json.load(sys.stdin).items():
            build(json.loads(source), Path(path))


if __name__ == "__main__":
    main()
