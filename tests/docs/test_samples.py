"""Runs the docs' samples. tests/install builds those of embedding.md and plugins.md."""

import ast
import os
import re
import subprocess
from pathlib import Path

import pytest
from samples import PAGES, ROOT, samples, write_models

import tensoryard as ty

TREE = Path(os.environ["TY_TREE"])
GUIDES = {"embedding.md", "plugins.md"}


def outside_guides(*languages):
    return [each for each in samples(*languages) if each.page not in GUIDES]


@pytest.fixture
def run(tmp_path):
    """Runs a shell command beside small models, with the CPU alone."""
    write_models(tmp_path)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/release").symlink_to(TREE)
    (tmp_path / "cpu.toml").write_text("disable = ['cuda', 'vulkan']")
    env = {**os.environ, "TENSORYARD_CONFIG": "cpu.toml"}
    env["PATH"] = f"{TREE}/bin:{env['PATH']}"

    def shell(command):
        done = subprocess.run(
            ["bash", "-ec", command], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    return shell


def test_every_sample_is_of_a_kind_that_is_checked():
    kinds = {each.language for each in outside_guides()}
    assert kinds == {"", "cmake", "console", "cpp", "python", "sh", "toml"}


def test_cpp_samples_run(run, tmp_path):
    source = '#include "context.hpp"\n'
    calls = ""
    for index, sample in enumerate(outside_guides("cpp")):
        source += f"struct Sample{index} : Context {{ void run() {{\n"
        source += f'#line {sample.line + 1} "{sample.page}"\n{sample.text}}} }};\n'
        calls += "" if sample.page == "cuda.md" else f"Sample{index}().run();\n"
    (tmp_path / "samples.cpp").write_text(f"{source}int main() {{\n{calls}}}\n")
    includes = " ".join(f"-I'{ROOT}/{at}'" for at in ["core/include", "sdk/include", "tests/docs"])
    run(f"$CXX -std=c++23 {includes} samples.cpp -L'{TREE}/lib' -ltensoryard -o samples")
    assert "linear(x: f32[32,256]" in run(f"LD_LIBRARY_PATH='{TREE}/lib' ./samples")


@pytest.mark.parametrize("sample", outside_guides("cmake"), ids=str)
def test_cmake_samples_are_lines_of_a_project_that_is_built(sample):
    built = (ROOT / "tests/install/CMakeLists.txt").read_text()
    assert set(sample.text.splitlines()) <= set(built.splitlines())


@pytest.mark.parametrize("sample", outside_guides("toml"), ids=str)
def test_configs_load(sample, run, tmp_path):
    (tmp_path / "sample.toml").write_text(sample.text)
    (tmp_path / "plugins").mkdir()
    assert "cpu" in run("tensoryard devices --config sample.toml")


@pytest.mark.parametrize("sample", outside_guides("sh", "console"), ids=str)
def test_our_programs_run_and_other_commands_parse(sample, run, tmp_path):
    is_console = sample.language == "console"
    script = "\n".join(re.findall(r"^\$ (.*)", sample.text, re.M)) if is_console else sample.text
    (tmp_path / "sample.sh").write_text(script)
    run("bash -n sample.sh")
    for command in re.findall(r"^(?:build/release/bin/|tensoryard ).*", script, re.M):
        assert run(command)
    for command in re.findall(r"^\./dev \w+", script, re.M):
        assert command in run(f"'{ROOT}/dev' --help")


@pytest.mark.parametrize("sample", samples("python"), ids=str)
def test_python_samples_name_only_what_the_package_has(sample):
    """tests/peers runs the first, which needs PyTorch."""

    names = {
        node.attr
        for node in ast.walk(ast.parse(sample.text))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "ty"
    }
    assert names
    assert [name for name in names - {"torch"} if not hasattr(ty, name)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
