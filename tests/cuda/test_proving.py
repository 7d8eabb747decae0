"""How `make gpu` deals with checks that fail."""

import psutil

from benchmarks.gpu.__main__ import prove
from benchmarks.gpu.checks import Check
from benchmarks.gpu.jobs import Skipped


def skip(job):
    raise Skipped("It needs a second GPU")


def test_checks_go_on_after_a_failure_and_a_hang_and_are_written_as_they_end(tmp_path):
    out, hung = tmp_path / "new/result.md", []

    def hang(job):
        hung.append(job.start("sleep", ["sleep", 1000]))
        job.wait(hung[0])

    checks = [
        Check("crash", 600, lambda job: job.run("sh", ["sh", "-c", "echo no kernel; exit 3"])),
        Check("hang", 0, hang),
        Check("bug", 600, lambda job: {}["key"]),
        Check("two", 600, skip),
        Check("last", 600, lambda job: f"{out.read_text().count('FAILED')} so far"),
    ]
    assert not prove(checks, out)
    text = out.read_text()
    rows = [line.split(" | ")[1:3] for line in text.splitlines()[2:7]]
    assert rows == [
        ["FAILED", "It exited with 3"],
        ["FAILED", "It had not ended after 0 seconds"],
        ["FAILED", "KeyError('key')"],
        ["skipped", "It needs a second GPU"],
        ["passed", "3 so far"],
    ]
    assert "    no kernel\n" in text
    assert not psutil.pid_exists(hung[0].pid)
    assert prove(checks[3:], out)
