import pytest

from tests.end_to_end.commands import Background


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my run"


@pytest.fixture
def start(tmp_path):
    """Starts a command in the background, and ends it with the test."""
    started = []

    def start(program, *arguments, **variables):
        started.append(
            Background(tmp_path / f"output-{len(started)}", program, *arguments, **variables)
        )
        return started[-1]

    yield start
    for command in started:
        if command.process.poll() is None:
            command.process.kill()
            command.process.wait()
