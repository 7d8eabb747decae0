"""What the Dockerfile's image has, and what a run needs beyond that."""

from repertory.config.draft import flattened
from repertory.config.schema import FILE_KEYS, MINARI, Config
from repertory.system.urls import url_in

EXTRAS = (
    *("atari", "box2d", "mpe", "mujoco"),
    *("hdf5", "onnx", "parquet"),
    *("azure", "gcs", "s3"),
    *("mlflow", "tensorboard", "wandb"),
)

_SCHEMES = ("abfs", "abfss", "az", "gcs", "gs", "http", "https", "s3", "s3a", "file")


def lacking(config: Config, out: str | None) -> list[str]:
    """Returns what the user must add to the image, besides the packages of their own code."""
    keys = dict(flattened(config.model_dump(mode="json")))
    sources = [str(each) for each in (out, *map(keys.get, FILE_KEYS)) if each]
    schemes = {url.partition(":")[0] for url in map(url_in, sources) if url}
    needs = [f"fsspec's package for {scheme}://" for scheme in sorted(schemes - set(_SCHEMES))]
    if any(source.startswith(MINARI) for source in sources):
        needs.append("minari and the data set")
    if config.env.backend == "envpool":
        needs.append("envpool")
    return needs
