import pytest
import yaml

from wdc_sparsercnn.cli import main


@pytest.fixture
def sweep(tiny, tmp_path):
    """Runs the command on a sweep of these fields over a shrunken config, and returns its exit status."""
    settings = tiny(tmp_path)[2:]

    def run(*arguments, **fields):
        overrides = dict(zip(settings[::2], settings[1::2], strict=True))
        (tmp_path / "sweep.yaml").write_text(yaml.dump({"config": "ssdd/fast.yaml", "overrides": overrides} | fields))
        return main(["sweep", str(tmp_path / "sweep.yaml"), "--output", str(tmp_path / "out"), *arguments])

    return run
