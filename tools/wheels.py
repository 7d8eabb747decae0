"""Fetches the wheels that `make gpu` needs, and installs them where there is no network.

A machine with a GPU mostly has a torch that suits its driver, so that one is used. All else comes
from the wheels, in the image's versions. This file needs only the standard library.
"""

import argparse
import importlib.util
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv-gpu"
THIS_PYTHON = sysconfig.get_python_version()

UNUSED = {"av", "matplotlib", "pygame-ce"}
"""For videos, plots and windows. They are larger than all the rest together."""
TOOLS = ("editables", "hatchling", "pip", "pytest", "pytest-timeout")


def requirements(with_torch):
    left_out = UNUSED if with_torch else UNUSED | {"torch"}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [each for each in declared if re.match(r"[\w.-]+", each)[0] not in left_out]


def fetch(folder, python_version, with_torch):
    for wheel in folder.glob("*.whl"):  # pip refuses two versions of a package.
        wheel.unlink()
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder]
    command += ["--only-binary=:all:", "--python-version", python_version]
    command += ["--constraint", ROOT / "requirements-image.txt"]
    if subprocess.call([*command, *requirements(with_torch), *TOOLS]):
        sys.exit(f"pip could not fetch the wheels for Python {python_version}.")
    sizes = [wheel.stat().st_size for wheel in folder.glob("*.whl")]
    print(f"{folder} has {len(sizes)} wheels for Python {python_version}: {sum(sizes) >> 20} MiB")


def install(folder):
    """Makes the environment anew. It needs no pip here, since one is among the wheels."""
    again = f"run `make wheels FOR_PYTHON={THIS_PYTHON}` where there is a network"
    if not (pip_wheel := next(folder.glob("pip-*.whl"), None)):
        sys.exit(f"{folder} lacks the wheels. To fetch them, {again}.")
    brings_torch = any(folder.glob("torch-*.whl"))
    if not (brings_torch or importlib.util.find_spec("torch")):
        sys.exit(
            f"{sys.executable} has no torch, and nor has {folder}. Name a Python that has one, as "
            "in `make gpu PYTHON=.venv/bin/python`, or fetch one with `make wheels WITH_TORCH=1`."
        )
    venv.create(ENVIRONMENT, clear=True, symlinks=True)
    if not brings_torch:
        _lend_own_packages()
    pip = [ENVIRONMENT / "bin/python", pip_wheel / "pip", "install", "--quiet", "--no-index"]
    pip += ["--no-deps", "--ignore-installed", "--no-compile", "--no-build-isolation"]
    if subprocess.call([*pip, *sorted(folder.glob("*.whl"))]):
        sys.exit(f"pip could not install {folder}. If that is for another Python, {again}.")
    if subprocess.call([*pip, "--editable", ROOT]):
        sys.exit(f"pip could not install {ROOT}.")


def _lend_own_packages():
    """They come after the wheels. `--system-site-packages` would miss those of a venv."""
    own = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    packages = sysconfig.get_path("purelib", "venv", {"base": str(ENVIRONMENT)})
    Path(packages, "machine.pth").write_text("\n".join(own))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m tools.wheels", description=__doc__)
    parser.add_argument("action", choices=["fetch", "install"])
    parser.add_argument("--folder", type=Path, default=ROOT / "wheels")
    parser.add_argument("--for-python", default=THIS_PYTHON, help="fetch: a version, like 3.12")
    parser.add_argument("--with-torch", action="store_true", help="fetch: torch too")
    arguments = parser.parse_args()
    if arguments.action == "fetch":
        fetch(arguments.folder, arguments.for_python, arguments.with_torch)
    else:
        install(arguments.folder)
