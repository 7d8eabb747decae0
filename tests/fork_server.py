"""Starts Repertory's processes by forking one that has done the slow imports.

A run spends five seconds of CPU on imports, which is more than most tests spend on training. After
`install()`, a `subprocess.Popen` of a Repertory command or service, of torchrun or of a Python
script skips them. It still gives a real child process with its own files, variables, process group
and exit status: the server forks twice, and the caller adopts the orphan as its subreaper. That
needs Linux.

Forks share a hash seed and their imported modules, and skip the interpreter's teardown. Where that
could hide a fault, a test starts new interpreters with `cold()`, as a block or a decorator.
`pytest --cold` does so in every test.
"""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib
import inspect
import io
import json
import os
import pkgutil
import re
import signal
import socket
import subprocess
import sys
import threading
import weakref
from pathlib import Path
from typing import NamedTuple

import typer

import repertory
from repertory.system.machine import ONE_THREAD

_BIN = Path(sys.executable).parent
_PR_SET_CHILD_SUBREAPER = 36
# A process that is to have other values of these cannot be a fork.
_READ_AT_START = re.compile("PYTHON|LANG|LC_|TERM$")
_MODULES = ("repertory_learner", "tests.learner.halves")
_EXECUTE = subprocess.Popen._execute_child

_server = None
_is_cold = False
_lock = threading.Lock()


def install():
    if sys.platform == "linux":
        subprocess.Popen._execute_child = _execute


@contextlib.contextmanager
def cold():
    """What starts in this block, and whatever that starts, is a new interpreter."""
    global _is_cold
    before, _is_cold = _is_cold, True
    try:
        yield
    finally:
        _is_cold = before


class _Program(NamedTuple):
    code: str
    argv: list[str]
    path: list[str]
    """What goes before `sys.path`."""
    starts_others: bool = False


def _program(command):
    """What Python would make of a command that gains from a fork, or None for any other."""
    match command:
        case [sys.executable, "-P", "-u", "-c", code, *arguments] if "from repertory_" in code:
            return _Program(code, ["-c", *arguments], [])
        case [sys.executable, "-P" | "-u" as flag, "-m", name, *arguments] if name in _MODULES:
            code = f"import runpy; runpy.run_module({name!r}, None, '__main__', alter_sys=True)"
            return _Program(code, ["-m", *arguments], [] if flag == "-P" else [str(Path.cwd())])
        case [sys.executable, script, *arguments] if script.endswith(".py"):
            code = (
                f"import runpy; runpy.run_path({str(Path(script).absolute())!r}, None, '__main__')"
            )
            return _Program(code, [script, *arguments], [str(Path(script).resolve().parent)], True)
        case [script, *_] if script.startswith((f"{_BIN}/repertory", f"{_BIN}/torchrun")):
            starts_others = Path(script).name in ("repertory", "repertory-learners", "torchrun")
            return _Program(Path(script).read_text(), command, [str(_BIN)], starts_others)
    return None


def start_variables(environment):
    return {key: value for key, value in environment.items() if _READ_AT_START.match(key)}


_START_VARIABLES = start_variables(os.environ)


def _execute(*arguments):
    """Stands in for the step of Popen that makes the process, once the pipes are open."""
    given = inspect.signature(_EXECUTE).bind(*arguments).arguments
    command = list(map(os.fspath, given["args"])) if isinstance(given["args"], list | tuple) else []
    env = dict(os.environ if given["env"] is None else given["env"])
    is_plain = not any(given[k] for k in ("pass_fds", "preexec_fn", "shell"))
    is_alike = start_variables(env) == _START_VARIABLES
    if _is_cold or not (is_plain and is_alike and _program(command)):
        return _EXECUTE(*arguments)

    group = os.getpgid(0) if given["process_group"] == -1 else given["process_group"]
    group = None if given["start_new_session"] else group
    cwd = str(Path(given["cwd"] or ".").absolute())
    request = json.dumps({"command": command, "env": env, "cwd": cwd, "group": group})
    pipes = [given[end] for end in ("p2cread", "p2cwrite", "c2pread", "c2pwrite")]
    pipes += [given["errread"], given["errwrite"]]
    streams = [own if fd == -1 else fd for own, fd in enumerate([pipes[0], pipes[3], pipes[5]])]
    popen = given["self"]
    with _lock:
        socket.send_fds(server := _server or _start_server(), [request.encode()], streams)
        reply = server.recv(32)
    assert reply, "The fork server has died"
    popen.pid, popen._child_created = int(reply), True
    return popen._close_pipe_fds(*pipes)


def _connect():
    """Makes this process the client of a server that is yet to start, and gives the other end."""
    global _server
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    _server, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    return theirs


def _start_server():
    room_for_a_title = " " * 1000
    with _connect() as theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno()), room_for_a_title]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        env = ONE_THREAD | os.environ
        subprocess.Popen(command, env=env, cwd="/", pass_fds=[theirs.fileno()], **streams)
    return _server


def _preload():
    """Not the services' own packages, or each would publish the metrics of all three."""
    gc.disable()
    for module in pkgutil.walk_packages(repertory.__path__, "repertory."):
        # The exporter and the window take long to load, and few commands need them.
        if not re.match(r"repertory\.(__main__|export|rendering)", module.name):
            importlib.import_module(module.name)
    spare_repeated_work()
    for finalizer in weakref.finalize._registry:  # With these, torch takes itself apart at exit.
        finalizer.atexit = False
    gc.freeze()
    gc.enable()


def spare_repeated_work():
    """Does once what would cost every command tenths of a second. Cold ones do it themselves."""
    from repertory.cli.app import app
    from repertory.config.types import Section
    from repertory.planning import isolation
    from repertory.runs import history

    for section in Section.__subclasses__():
        section.model_rebuild()
    history._installed = history._installed().copy
    typer.main.get_command = functools.cache(typer.main.get_command)
    typer.main.get_command(app)
    isolation.SOUND_PACKAGES += ("tests.",)  # As in tests/builders.py.


def _serve(connection):
    """Returns in each new process, with its request. The server itself ends with its client."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        message, streams, *_ = socket.recv_fds(connection, 2**18, 3)
        if not message:
            os._exit(0)
        request, (ours, theirs) = json.loads(message), os.pipe()
        if not (parent := os.fork()):
            if os.fork():
                os._exit(0)
            if request["group"] is None:
                os.setsid()
            else:
                os.setpgid(0, request["group"])
            _set_title(request["command"])
            signal.signal(signal.SIGINT, handler)
            os.write(theirs, str(os.getpid()).encode())
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            for descriptor in (*streams, ours, theirs, connection.detach()):
                os.close(descriptor)
            return request
        for descriptor in (*streams, theirs):
            os.close(descriptor)
        os.waitpid(parent, 0)  # From here on, the new process is the client's child.
        connection.send(os.read(ours, 32))
        os.close(ours)


def _set_title(command):
    """Overwrites the arguments that `ps` and psutil show."""
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    title = b"\0".join(map(os.fsencode, command))[: end - start - 1]
    ctypes.memmove(start, title.ljust(end - start, b"\0"), end - start)


def _serve_own_children():
    """A launcher can adopt only its own descendants, so it gets a server of its own.

    Returns None in the launcher, and a request in each process that it starts.
    """
    theirs = _connect()
    if os.fork():
        return theirs.close()
    _server.close()
    _set_title(["fork server"])
    for number in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), number)
    return _serve(theirs)


def _become(request):
    """Does what a new interpreter would do with the request."""
    global _is_cold
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    program = _program(request["command"])
    _is_cold = not program.starts_others
    if not _is_cold and (inner := _serve_own_children()):
        return _become(inner)

    is_unbuffered = "-u" in request["command"][:3] or bool(os.environ.get("PYTHONUNBUFFERED"))
    for number, name in ((1, "stdout"), (2, "stderr")):
        old, raw = getattr(sys, name), io.FileIO(number, "w", closefd=False)
        file = raw if is_unbuffered else io.BufferedWriter(raw)
        by_line = number == 2 or raw.isatty()
        new = io.TextIOWrapper(file, old.encoding, old.errors, None, by_line, is_unbuffered)
        setattr(sys, name, new)
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()
    sys.argv, sys.path[:0] = program.argv, program.path
    return _run(program.code)


def _run(code):
    """Exits as Python does, but without taking the modules apart, which torch makes slow."""
    status = 0
    try:
        exec(code, {"__name__": "__main__"})
    except SystemExit as end:
        if not isinstance(status := end.code or 0, int):
            raise
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    _preload()
    install()
    _become(_serve(socket.socket(fileno=int(sys.argv[1]))))
