"""What a suite.toml takes from the one that it `extends`.

An eval's `$SUITE_DIR` is its own suite's folder. In an inherited command or variable, it remains the other suite's.
"""

import re
import shlex

from mcp_setpoint.rules.evals.settings import Service, SuiteConfig

_VARIABLE = r"\$(?:\$|(\w+)|\{(\w+)\})"
_MAY_BE_URL = r"(?i:https?://)|\$(?!\(|\{?(?:SUITE_DIR|REPO_ROOT|SETPOINT_PYTHON)\b)"
_EXPORT = 'export SUITE_DIR="$REPO_ROOT"/'


def extended(own: SuiteConfig, base: SuiteConfig) -> SuiteConfig:
    services = {service.name: _inherited(service, base.folder) for service in base.services}
    services.update((service.name, service) for service in own.services)
    config = own._replace(services=tuple(services.values()), env=_env(own, base), files=own.files + base.files)
    if "outputs" not in own.given:
        readings = [reading for pattern in base.outputs for reading in base.readings(pattern)]
        config = config._replace(outputs=tuple(readings))
    for key in {"timeout", "parallel", "jobs"} - own.given:
        config = config._replace(**{key: getattr(base, key)})
    return config


def _env(own: SuiteConfig, base: SuiteConfig) -> tuple[tuple[str, str], ...]:
    """Variables are expanded in order. A new value takes the old one's place, unless it uses one that comes later."""
    env = {name: _spelled_out(value, base.folder) for name, value in base.env}
    for name, value in own.env:
        if name in env:
            names = list(env)
            used = {plain or braced for plain, braced in re.findall(_VARIABLE, value)}
            if not used.isdisjoint(names[names.index(name) + 1 :]):
                del env[name]
        env[name] = value
    return tuple(env.items())


def _inherited(service: Service, folder: str) -> Service:
    ready, stop = service.ready, service.stop
    if ready and re.match(_MAY_BE_URL, ready):
        ready = _spelled_out(ready, folder)
    elif ready:
        ready = _exporting(ready, folder)
    return service._replace(
        command=_exporting(service.command, folder), ready=ready, stop=stop and _exporting(stop, folder)
    )


def _exporting(command: str, folder: str) -> str:
    """This also serves any script that the command starts."""
    if command.startswith(_EXPORT):
        return command
    return f"{_EXPORT}{shlex.quote(folder)}; {command}"


def _spelled_out(text: str, folder: str) -> str:
    def replace(variable: re.Match[str]) -> str:
        if "SUITE_DIR" in variable.groups():
            return "${REPO_ROOT}/" + folder.replace("$", "$$")
        return variable[0]

    return re.sub(_VARIABLE, replace, text)
