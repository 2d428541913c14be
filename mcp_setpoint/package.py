"""The starter policies, the toolbelt and the examples: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path
from typing import Literal

PACKAGE = Path(__file__).resolve().parent


def bundled(folder: Literal["policies", "tools", "examples"]) -> Path:
    packed = PACKAGE / "bundled"
    return (packed if packed.is_dir() else PACKAGE.parent) / folder
