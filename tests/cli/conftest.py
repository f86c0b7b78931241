import warnings

import pytest
from click.testing import CliRunner

from convexadapt.cli.main import cli


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder. Any failure must be one line, with no traceback."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        if status in (1, 2):
            assert result.stderr.strip().splitlines()[-1].startswith(("Error: ", "Aborted"))
        return result.output

    return invoke
