"""Damaged files, odd values and awkward names, for tests of whatever reads input."""

from hypothesis import settings
from hypothesis import strategies as st

NAMES = [
    "two words",
    "Zoë 名前",
    "a/b",
    '"quoted", {x="y"} # \\n\\',
    "[bold red]x[/nothing] :smile:",
    r"$\oops^$",
    "\x1b[2Jwiped",
    "first\nsecond\rthird\u2028fourth\x85",
    "caf\udce9",
]
_SCRAPS = [
    *"[]{}:,.=\"'\\#&*!|>?~-\n\t\0 \xa0\x85é",
    *("&a ", "*a", "<<: ", "? ", "---\n", '"""', "null", "true", "NaN", ".inf", "1e999", "-1"),
    *("!!int ", "!!bool ", "!!float ", "!!set ", "!!binary ", "!!timestamp ", "!!omap "),
    *("\\ud800", "\\U99999999", "\\u0000", "9" * 400, "0x" + "f" * 900, "[" * 70, "~nobody/"),
]

odd_values = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from([0, 1, -1, 2**24, 2**61, 2**64, 10**400, 1e-320, 1e39, 1e308])
    | st.sampled_from([*NAMES, "", "\0", "inf", "9" * 400 + "GB", "~\0", "~x/a.py:B", "x" * 300])
    | st.sampled_from(["x" * 300 + ":y", "ppo", "shared"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "kwargs", "a.b", "", "x"]), inner, max_size=3)
    ),
    max_leaves=5,
)


def times(factor):
    """For examples that are cheap. A profile with more examples still scales them."""
    return settings(max_examples=round(factor * settings().max_examples))


@st.composite
def damaged(draw, data):
    scraps = st.sampled_from([scrap.encode() for scrap in _SCRAPS]) | st.binary(max_size=4)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(scraps) + data[start + draw(st.sampled_from([0, 0, 1, 8])) :]
    return data
