"""docs/reference/grpc.md lists every call, with the least token that the services accept."""

import re

from repertory.transport.server_auth import _CALLS
from tests.docs.pages import ROOT, code_spans, read, section, table_rows


def least_role(call):
    return next((role for role in ("client", "actor") if call in _CALLS[role]), "learner")


def test_every_call_is_listed_with_its_token():
    protos = "".join(path.read_text() for path in ROOT.glob("proto/**/*.proto"))
    expected = {call: least_role(call) for call in re.findall(r"^ *rpc (\w+)", protos, re.M)}

    rows = table_rows(section(read("reference/grpc.md"), "Calls"))
    listed = {
        call: role for calls, _, role in rows if role != "Token" for call in code_spans(calls)
    }
    assert listed == expected
