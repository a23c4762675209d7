"""A wheel, built from a git URL and installed where nothing else is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ["cli", "cmake", "core", "plugins", "python", "sdk"]
# The least that there is to compile.
OPTIONS = "-DTENSORYARD_CUDA=OFF -DTENSORYARD_VULKAN=OFF -DTENSORYARD_CPU_ISAS="
APP = """
import numpy, tensoryard as ty
print(ty.linear(numpy.ones(32), ty.quantize(numpy.full((1, 32), 127.0), dtype="q8_0")).item())
print(open("/proc/self/maps").read())
"""


def run(*command: str | Path) -> str:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment = {"CMAKE_ARGS": OPTIONS, "SKBUILD_CMAKE_BUILD_TYPE": "None"} | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_has_the_package_its_libraries_and_the_command(tmp_path: Path) -> None:
    source, venv = tmp_path / "source", tmp_path / "venv"
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, source / folder)
    for file in ["CMakeLists.txt", "README.md", "pyproject.toml"]:
        shutil.copy(ROOT / file, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "--all"], ["commit", "--message=source"]):
        run(*git, *step)
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "wheel", "--no-deps", f"--wheel-dir={tmp_path}", f"git+file://{source}")
    shutil.rmtree(source)
    run(venv / "bin/pip", "install", *tmp_path.glob("tensoryard-*.whl"))

    answer, *mapped = run(venv / "bin/python", "-c", APP).splitlines()
    assert answer == "4064.0"
    for library in ["libtensoryard", "libfmt.", "libspdlog.", "libtbb.", "libtomlplusplus."]:
        assert {str(venv) in line for line in mapped if library in line} == {True}, library
    assert f"{venv}/lib" in run(venv / "bin/tensoryard", "devices")
    (stubs,) = venv.glob("lib/*/site-packages/tensoryard/_native.pyi")
    assert "def ada_values(" in stubs.read_text()
    notices = {path.name for path in stubs.parent.glob("lib/tensoryard/bundled/notices/*")}
    assert notices >= {"libtbb-dev.txt", "nanobind.txt", "Apache-2.0"}
