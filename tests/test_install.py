"""A plain pip install detects ships outside the checkout, with no Detectron2 and no network."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

REPOSITORY = Path(__file__).parents[1]
NO_NETWORK = (
    "import sys; sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and 1 / 0)\n"
)


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def link_with_requirements(requirements, site):
    """Lend the new environment this one's copy of each package, and of nothing that is not required."""
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            package = metadata.distribution(requirement.name)
            tops = {file.parts[0] for file in package.files} | {package._path.name, package.name.replace("-", "_")}
            new = [top for top in tops if not (site / top).exists() and package.locate_file(top).exists()]
            for top in new:
                (site / top).symlink_to(package.locate_file(top))
            if new:
                link_with_requirements(package.requires or [], site)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("wdc_sparsercnn", "configs"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_detect_after_pip_install(source, sample_data, tmp_path, way):
    pip, offline = [sys.executable, "-m", "pip"], ["--no-index", "--no-build-isolation"]
    if way == "wheel":
        run(*pip, "wheel", *offline, "--no-deps", "--wheel-dir", tmp_path, source)
        (target,) = tmp_path.glob("*.whl")
    elif shutil.which("git") is None:
        pytest.skip("git is not installed")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            run("git", *command, cwd=source)
        target = f"git+{source.as_uri()}"

    venv.create(tmp_path / "env", symlinks=True)
    python, (site,) = tmp_path / "env/bin/python", (tmp_path / "env/lib").glob("python*/site-packages")
    required = tomllib.loads((source / "pyproject.toml").read_text())["project"]["dependencies"]
    link_with_requirements([*required, "setuptools"], site)
    run(*pip, "--python", python, "install", *offline, "--no-deps", target)
    (site / "offline.pth").write_text(NO_NETWORK)

    run(python, "-c", "import importlib.util; assert not importlib.util.find_spec('detectron2')", cwd=tmp_path)
    (truth,) = sample_data.rglob("test.json")
    images = next(sample_data.rglob("test"))
    run(tmp_path / "env/bin/wdc-sparsercnn", "detect", images, "--output", "found", cwd=tmp_path)
    found = json.loads((tmp_path / "found/detections.json").read_text())["images"]
    ships = len(json.loads(truth.read_text())["annotations"])
    assert sum(len(image["detections"]) for image in found) == pytest.approx(ships, rel=0.5)
    assert (site / "wdc_sparsercnn/configs/ssdd/paper.yaml").exists()
    assert (site / "wdc_sparsercnn/configs/base.yaml").exists()
