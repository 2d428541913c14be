import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from mcp_setpoint.reporters.reporting import Reporting, attach, plant, read_results
from tests.suites import put


class Project:
    """A project whose tests are run as `verify` runs them, but unconfined."""

    def __init__(self, base):
        self.base = base
        self.root = base / 'ada\'s "own" shop'
        self.root.mkdir()
        self.files = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHONPATH"))}
        python = os.environ.get("SETPOINT_TEST_PYTHON", sys.executable)
        self.env["PATH"] = f"{Path(python).parent}:{self.env['PATH']}"

    def write(self, files):
        for path, text in files.items():
            put(self.root, path, text)
            self.files.append(path)

    def prepare(self, **settings):
        folder = Path(tempfile.mkdtemp(dir=self.base), "the run's reports")
        folder.mkdir()
        self.reporting = Reporting(folder, str(folder), self.root, str(self.root), **settings)
        return self.env | attach(self.reporting, self.env) | {"TMPDIR": str(folder.parent)}

    def shell(self, command, env):
        streams = {"input": "", "capture_output": True, "text": True}
        return subprocess.run(command, shell=True, cwd=self.root, env=env, timeout=120, **streams)

    def observe(self, command, **settings):
        env = self.prepare(**settings)
        plant(self.reporting, self.files)
        started = time.time()
        done = self.shell(command, env)
        self.status, self.log = done.returncode, done.stdout + done.stderr
        print(self.log)
        return read_results(self.reporting, self.files, command, started)

    def measure(self, command, **settings):
        return self.observe(command, measuring=True, planted="planted_3fa9c1", **settings)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
