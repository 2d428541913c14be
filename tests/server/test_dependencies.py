import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_library_that_is_imported_is_declared_with_both_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = "\n".join([*project["dependencies"], *extras["notify"], *extras["postgres"]])
    declared = set(re.findall(r"(?m)^([\w-]+).*>=.*,<", lines))
    files = (ROOT / "mcp_setpoint").rglob("*.py")
    ours = [file for file in files if file.parent.name != "injected"]  # which the project's own Python runs
    source = "\n".join(file.read_text() for file in ours)
    imported = set(re.findall(r"(?m)^ *(?:from|import) (\w+)[\w.]*(?: import |$)", source))
    providers = packages_distributions()
    libraries = (imported & providers.keys()) - sys.stdlib_module_names - {"mcp_setpoint"}
    assert {providers[name][0].lower().replace("_", "-") for name in libraries} - declared == set()
