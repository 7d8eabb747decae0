"""The commands, configs and keys that the guides show are ones that Repertory accepts."""

import re
import shlex

import pytest
import typer.main
import yaml

from repertory import Config
from repertory.cli.app import app
from tests.docs.pages import GUIDES, ROOT, blocks, code_spans, read, section
from tests.docs.test_migrating import config_keys

COMMANDS = typer.main.get_command(app).commands
KEYS = config_keys()
SECTIONS = {key.partition(".")[0] for key in KEYS if "." in key}
FILE_TYPES = {"yaml", "yml", "json", "jsonl", "py", "proto"}

# The tutorial adds a key of its own, and test_tutorial.py runs all of it.
PAGES = [page for page in GUIDES if page.name != "tutorial.md"]
each_guide = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def is_key(name):
    """Parts after the second, as in `env.kwargs.wind`, are the user's own."""
    return ".".join(name.split(".")[:2]) in KEYS


def repertory_commands(text):
    """The words after `repertory` in each shell command, up to any pipe or redirection."""
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    commands = [re.split(r" [|>] ", line)[0] for line in lines if line.startswith("repertory ")]
    return [shlex.split(command, comments=True)[1:] for command in commands]


def unknown_words(words):
    name, *arguments = words
    if name not in COMMANDS:
        return [name]
    flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    unknown = [word for word in arguments if word.startswith("--") and word not in flags]
    for flag, value in zip(words, arguments, strict=False):
        if flag in ("--set", "--over") and not is_key(value.partition("=")[0]):
            unknown.append(value)
    return unknown


def unknown_keys(text):
    spans = [re.split(r"[:=]", span)[0] for span in code_spans(text)]
    dotted = [span for span in spans if re.fullmatch(r"\w+(\.\w+)+", span)]
    names = [name for name in dotted if name.rpartition(".")[2] not in FILE_TYPES]
    return [name for name in names if name.partition(".")[0] in SECTIONS and not is_key(name)]


@each_guide
def test_commands_have_only_flags_and_keys_that_exist(page):
    commands = repertory_commands(page.read_text())
    assert [word for words in commands for word in unknown_words(words)] == []


@each_guide
def test_prose_names_only_keys_that_exist(page):
    assert unknown_keys(page.read_text()) == []


@each_guide
def test_configs_are_valid(page):
    for block in blocks(page.read_text(), "yaml"):
        config = Config.model_validate({"env": "CartPole-v1"} | yaml.safe_load(block))
        assert [key for key in config.algo.model_extra if not is_key(f"algo.{key}")] == []


def test_transform_on_the_page_is_the_example_that_tests_run():
    (shown,) = blocks(section(read("extending.md"), "Your own transform"), "python")
    assert shown == (ROOT / "examples/shaping.py").read_text()
    assert len(shown.splitlines()) < 30


def test_mistakes_are_noticed():
    page = (
        "Set `algo.gama: 0.9`, `algo.gamma` or `env.kwargs.wind` in `network.yaml`.\n```sh\n"
        "repertory train --seed 1 --sed 2 \\\n --set algo.gamma=1 --set stepz=3 > log  # --none\n"
        "repertory trian\n```\n"
    )
    assert unknown_keys(page) == ["algo.gama"]
    found = [unknown_words(words) for words in repertory_commands(page)]
    assert found == [["--sed", "stepz=3"], ["trian"]]
