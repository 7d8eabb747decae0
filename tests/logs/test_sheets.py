"""A CSV log gives the same rows however it was saved, or else the cause is named."""

import pytest

from repertory.config.schema import Config
from repertory.errors import InputError
from repertory.logs.files import read_log

COLUMNS = {"observation": ["temp °C", "flow"], "action": "valve", "reward": "pay"}
CLEAN = """\
time,temp °C,flow,valve,pay,terminated
09:00,20.5,1200,0,-0.25,false
09:01,21.125,1300,1,1.5,true
09:02,19,900,1,2,true
"""
EPISODES = [([[20.5, 1200], [21.125, 1300]], [0, 1], [-0.25, 1.5]), ([[19, 900]], [1], [2])]
SEMICOLONS = CLEAN.replace(",", ";")
GERMAN = SEMICOLONS.replace(".", ",").replace("true", "WAHR").replace("false", "FALSCH")


@pytest.fixture
def read(tmp_path):
    def read(text, replay=None, **columns):
        (path := tmp_path / "plant.CSV").write_bytes(text if type(text) is bytes else text.encode())
        config = Config(demonstrations=str(path), columns=COLUMNS | columns, replay=replay or {})
        episodes = read_log(config.demonstrations, config, with_rewards=True).episodes
        assert all(episode.terminated for episode in episodes)
        each = (
            (e.observations["observation"][:-1], e.actions["action"], e.rewards) for e in episodes
        )
        return [tuple(array.tolist() for array in arrays) for arrays in each]

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaced": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands with points": GERMAN.replace("1200", "1.200").replace("1300", "1.300,0"),
    "thousands with commas": CLEAN.replace("1200", '"1,200"'),
    "thousands with spaces": GERMAN.replace("1200", "1\u202f200"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "upper case": CLEAN.upper(),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "mark before a named column": CLEAN.replace("time,", "")
    .replace("09:00,", "", 1)
    .replace("09:01,", "")
    .replace("09:02,", "")
    .encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "ansi": GERMAN.encode("cp1252"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,,\n \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "title": "sep=;\nLine 2, valve and flow;;\nvalve\n\n" + SEMICOLONS,
}


@pytest.mark.parametrize("how", SAVED)
def test_rows_are_those_of_a_clean_file(read, how):
    assert read(SAVED[how]) == EPISODES


def test_number_that_reads_two_ways_needs_the_decimal_mark(read):
    text = "temp °C;flow;valve;pay;terminated\n20;1,200;0;1;1\n"
    with pytest.raises(InputError, match=r"Line 2: flow is 1,200, .* Set columns\.decimal"):
        read(text)
    assert read(text, decimal=",")[0][0] == [[20, 1.2]]
    assert read(text, decimal=".")[0][0] == [[20, 1200]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (CLEAN.replace(".", ","), "Line 2 has 8 cells, and the header in line 1 has 6. Quote"),
        (CLEAN[:-8], "Line 4 has 4 cells"),
        (CLEAN.replace("1300", ""), "Line 3: flow is empty"),
        (CLEAN.replace("false", ""), "Line 2: terminated is empty"),
        (CLEAN.replace("900", "#N/A"), "Line 4: flow is '#N/A', which is no finite number"),
        (CLEAN.replace("900", "nan"), "Line 4: flow is 'nan'"),
        (GERMAN.replace("1,5", "1.5"), "Line 3: pay is '1.5', .* with the decimal mark \",\""),
        (CLEAN.replace("valve", "valves"), r"no valve, which columns\.action names. Did you mean"),
        (CLEAN.replace("time", "flow"), "2 columns named flow"),
        (CLEAN.replace("false", '"false'), "A quote after line 1 is left open"),
        (CLEAN + "Total,60.625,3400,1,3.25,1\n", "Line 5 is no step, but the Total"),
        (CLEAN.partition("\n")[0], "no rows below its header"),
        ("\n", "It is empty"),
    ],
)
def test_file_that_cannot_be_read_rightly_names_the_cause(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_file_past_a_limit_is_refused_before_the_rest_is_read(read):
    text = CLEAN + "09:03,19,900,1,2,true\n" * 5000 + "a row that would be refused\n"
    with pytest.raises(InputError, match=r"at least 101 rows, and replay\.rows is 100"):
        read(text, {"rows": 100})
    with pytest.raises(InputError, match=r"replay\.bytes is 1,000"):
        read(text, {"bytes": 1000})
