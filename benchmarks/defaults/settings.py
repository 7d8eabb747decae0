"""The part of a resolved config that decides what is learned, and whether it is still today's."""

from benchmarks.defaults.store import ROOT
from repertory.config.draft import Draft, leaves
from repertory.config.upgrade import upgrade
from repertory.errors import InputError
from repertory.planning.preflight import prepare
from repertory.planning.resolve import checked_algorithm

SECTIONS = ("algo", "network", "normalize", "collect", "replay")
KEYS = ("steps", "defaults", "revision", "precision", "curiosity", "curiosity_weight")
OF_THE_MACHINE = ("slots", "workers", "device", "bytes")


def learning_settings(config):
    settings = {key: config[key] for key in KEYS}
    for section in SECTIONS:
        settings[section] = {k: v for k, v in config[section].items() if k not in OF_THE_MACHINE}
    return settings


def todays_settings(job, seed):
    draft = Draft.read(job.preset)
    draft.update(job.lean_keys | (job.quick_setup or job.setup)(seed), job.name, ROOT)
    return learning_settings(prepare(draft).config)


def differences(stored, newer):
    """The keys in which they differ. One that is new counts only if it would change the run."""
    if stored == newer:
        return []
    try:
        first, second = (dict(leaves(_in_todays_form(each))) for each in (stored, newer))
    except InputError as error:  # It has a key that no longer exists.
        return [str(error).splitlines()[0]]
    return sorted(key for key in first | second if first.get(key) != second.get(key))


def _in_todays_form(settings):
    """As the stored run would be read."""
    draft = Draft(upgrade({"env": {"id": "any"}, **settings}))
    _, algo = checked_algorithm(draft)
    config = draft.config.model_dump(mode="json") | {"algo": algo.model_dump(mode="json")}
    return learning_settings(config)
