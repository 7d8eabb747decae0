"""The command `repertory serve`, which becomes an actor."""

import os
import sys
from typing import Annotated

from typer import Argument, Option

from repertory.service import options
from repertory.transport.rpc import DEFAULT_ACTING, DEFAULT_METRICS


def serve(
    target: Annotated[
        str, Argument(metavar="DIR|ADDRESS", help="A run's folder, or its replay service.")
    ],
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where to serve.")] = DEFAULT_ACTING,
    checkpoint: options.Checkpoint = None,
    explore: Annotated[bool, Option("--explore", help="Act as in training.")] = False,
    insecure: options.Insecure = False,
    metrics: options.Metrics = DEFAULT_METRICS,
) -> None:
    """Give actions over gRPC, from a checkpoint or from a live run's newest weights."""
    flags = [f"--serve={target}", f"--listen={listen}", f"--metrics={metrics}"]
    flags += [f"--checkpoint={checkpoint}"] * bool(checkpoint)
    flags += ["--explore"] * explore + ["--insecure"] * insecure
    os.execv(sys.executable, [sys.executable, "-P", "-m", "repertory_actor", *flags])
