"""What a verification is asked to do, as its starter hands it to the worker."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.code_policy import EvalPolicy
from mcp_setpoint.verify.states import Base, Look, Merged

PROGRESS = "progress.json"  # in the workspace's memory: what is being run, and how many of its tests have ended


class Terms(NamedTuple):
    home: Home
    store: Home  # the home, unless that cannot be written
    workspace: Path
    base: Base
    now: Look
    commands: tuple[str, ...]  # none: they are found
    sandbox: str
    policy: EvalPolicy
    timeout: float | None = None  # without a result, before tests count as hung
    env: Mapping[str, str] = {}  # beyond the usual variables
    secrets: frozenset[str] = frozenset()  # among those, to mask
    purpose: str = "verify"  # no two with one purpose may run at once in a workspace
    merged: Merged | None = None
    outlives_starter: bool = False
    base_only: bool = False  # its results are remembered, and there is no answer
    leaves_nothing: bool = False  # not even in the cache, or where the owner has opened the workspace

    @property
    def key(self) -> str:
        """Two requests with one key have one answer."""
        change = None if self.base_only else [self.now.state, self.merged]
        return digest([self.base.state, change, self.commands, self.sandbox, self.policy, self.timeout])


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
