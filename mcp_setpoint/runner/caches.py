"""Packages and build caches. The user's own stay read-only, since uvx runs this very server from one of them."""

import os
from pathlib import Path

_CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "GRADLE_USER_HOME": "gradle",
}


def use_private_caches(env: dict[str, str], cache: Path, *, network: bool) -> None:
    browsers = Path(env.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ms-playwright"
    if browsers.is_dir():
        env.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(browsers))
    # Cargo keeps its settings in its cache. A link is only ever made, never followed: evals can write here.
    settings = Path(env.get("CARGO_HOME") or Path.home() / ".cargo") / "config.toml"
    cargo = cache / _CACHES["CARGO_HOME"]
    if settings.is_file() and not os.path.lexists(cargo):
        cargo.mkdir()
        (cargo / settings.name).symlink_to(settings)
    env.pop("NPM_CONFIG_CACHE", None)
    env |= {name: str(cache / folder) for name, folder in _CACHES.items()}
