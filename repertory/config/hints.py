"""Names the common typing mistakes of which a parser says only what it expected instead."""

import re

_ANYWHERE = {
    r"\A\s*```": "Remove the ``` lines, which are Markdown.",
    r"[\u201c\u201d\u2018\u2019]": "Type plain quotes in place of the curly ones.",
    r'"[A-Za-z]:\\|"\.{1,2}\\': "Write a path with /, or double each backslash.",
}
_BY_FORMAT = {
    "YAML": {r"\A *\t": "Indent with spaces, not tabs."},
    "TOML": {
        r"= *(True|TRUE|False|FALSE)\b": "Write true and false in lower case.",
        r"= *(null|None)\b": "TOML has no null. Leave the key out, or use --set KEY=null.",
        r"= *[A-Za-z][\w/-]* *$": "Put text in quotes.",
    },
    "JSON": {
        r"(\A|\s)(//|/\*|#)": "JSON has no comments. Remove it, or use YAML.",
        r": *(True|TRUE|False|FALSE|None|NULL)\b": "Write true, false and null in lower case.",
        r"\A\s*[}\]]|, *[}\]]": "A comma must not come before a closing bracket.",
        r"(\A|[{:,]) *'": "Use double quotes.",
    },
}


def cure_for(kind: str, text: str, line: int) -> str:
    """A sentence to follow the parser's own, or nothing."""
    written = "".join(text.split("\n")[line - 1 : line])[:1_000]
    hints = _ANYWHERE | _BY_FORMAT[kind]
    return next((f" {cure}" for pattern, cure in hints.items() if re.search(pattern, written)), "")
