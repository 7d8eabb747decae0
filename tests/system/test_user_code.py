"""The user's code is run as it is on the disk now."""

import os
import sys

import pytest

from repertory.system.user_code import find_callable


@pytest.mark.parametrize("module", ["edited_plant.py", "edited_plant"])
def test_edit_that_keeps_a_files_size_and_time_is_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (tmp_path / "edited_plant.py").write_text("from edited_reward import reward")
    neighbour = tmp_path / "edited_reward.py"
    for value in (1.0, 2.0):
        neighbour.write_text(f"def reward(): return {value}")
        os.utime(neighbour, (10**9, 10**9))
        reward = find_callable(f"{module}:reward")
        del sys.modules["edited_plant"], sys.modules["edited_reward"]
        assert reward() == value
