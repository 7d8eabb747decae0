"""The generated pages of docs/reference/ agree with the code, and describe all that they list."""

import pytest

from tools.reference import FOLDER, PAGES, algorithms, plans
from tools.reference.page import Page

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=PAGES)
def generated(request):
    return FOLDER / request.param, PAGES[request.param]()


def test_committed_page_is_what_the_code_gives(generated):
    path, page = generated
    assert path.read_text(encoding="utf-8") == page.text, "Run `make reference`."


def test_everything_has_a_description(generated):
    _, page = generated
    assert page.undescribed == [], "Give these a docstring or a help text."


def test_missing_description_is_noticed():
    page = Page("Keys", "")
    page.described("seed", "The run's seed.")
    page.described("steps", None)
    assert page.undescribed == ["steps"]


def test_defaults_are_the_same_on_a_larger_machine(monkeypatch):
    here = algorithms.page().text
    plans.resolved.cache_clear()
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr("repertory.system.machine._groups", lambda *_: [])
    assert algorithms.page().text == here
