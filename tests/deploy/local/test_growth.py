"""Which local runs get more actors when they ask for them."""

import threading

import pytest

from repertory.config.draft import Draft
from repertory.deploy.local import launcher, supervisor
from repertory.runs.folder import RunFolder


@pytest.mark.slow
@pytest.mark.parametrize(("lockstep", "grows"), [(False, True), (True, False)])
def test_run_that_asks_for_actors_gets_them_unless_it_is_in_lockstep(
    tmp_path, monkeypatch, lockstep, grows
):
    monkeypatch.setattr(launcher, "usable_cores", lambda: 2)
    monkeypatch.setattr(supervisor, "wanted_actors", lambda status, in_containers: 2)
    monkeypatch.setattr(supervisor, "_GROW_SECONDS", -1)
    draft = Draft({"env": {"id": "CartPole-v1"}, "steps": 10**9, "lockstep": lockstep})
    launch = launcher.Launch(draft, RunFolder.vacant(tmp_path / "run"), launcher.Resources())
    stop, said = threading.Event(), []
    launch.run(supervisor.Observer(lambda progress: stop.set(), said.append, said.append), stop)
    assert any(text.startswith("1 actor, ") for text in said)
    assert any(text.endswith("so it gets 2 actors.") for text in said) == grows
