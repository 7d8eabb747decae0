from repertory.accelerate.cuda_graphs import RECORDING, release_graphs  # noqa: F401
