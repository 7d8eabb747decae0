"""A run as the manifests see it: its name, its size, and what it is given."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from repertory.errors import InputError
from repertory.k8s.objects import COMPONENT, GIB, INSTANCE, NAME

APPLICATION = {NAME: "repertory"}

MAX_NAME_LENGTH = 40
"""Leaves room for what we and the controllers append, within the 63 characters of a label."""


@dataclass(frozen=True)
class ClusterResources:
    """What a run is given on the cluster. None of it changes what is learned."""

    image: str
    learner_image: str | None = None
    learners: int = 1
    gpu: bool = False
    learner_cpus: int = 2
    learner_memory: int = 4 * GIB
    actor_memory: int = GIB
    storage: int = 10 * GIB
    secret: str = "repertory"
    tls_secret: str | None = None
    redis: str | None = None

    def __post_init__(self) -> None:
        if self.redis is None:
            return
        if "@" in self.redis or "password=" in self.redis:
            raise InputError(
                "--redis holds a password, which the manifests would show. Leave it out, and put "
                f"it in the Secret {self.secret} as redis-password."
            )
        if not (self.redis.startswith(("redis://", "rediss://")) and urlsplit(self.redis).netloc):
            raise InputError(
                f"--redis {self.redis}: write redis://HOST:PORT or rediss://HOST:PORT."
            )


@dataclass(frozen=True)
class TableSize:
    """Over all shards."""

    bytes: int
    is_persistent: bool
    prioritized_rows: int = 0


@dataclass(frozen=True)
class ClusterRun:
    name: str
    resources: ClusterResources
    table: TableSize
    actors: int
    config_map: str
    files: dict[str, str] = field(default_factory=dict)
    """For each of the user's files in the ConfigMap, its key and its path."""
    shards: int = 1

    def labels(self, component: str | None = None) -> dict[str, str]:
        return APPLICATION | {INSTANCE: self.name} | ({COMPONENT: component} if component else {})

    def actors_of(self, shard: int) -> int:
        return len(range(shard, self.actors, self.shards))


def checked_name(name: str) -> str:
    if len(name) > MAX_NAME_LENGTH or not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", name):
        raise InputError(
            f"Kubernetes cannot call a run {name!r}. Give a --name of up to {MAX_NAME_LENGTH} "
            "lower-case letters, digits and inner hyphens, which starts with a letter."
        )
    return name


def name_from(text: str) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", text.lower()).lstrip("-0123456789")
    return words[:MAX_NAME_LENGTH].rstrip("-") or "run"
