"""The three things that `connect` puts in a JSON file. Each can add itself, and find what an earlier run added."""

from typing import Any, NamedTuple

from mcp_setpoint.clients import jsonc
from mcp_setpoint.clients.jsonc import Spot, value_at
from mcp_setpoint.clients.launch import launch_in

NAME = "setpoint"


class ServerEntry(NamedTuple):
    table: str
    fields: dict[str, Any]

    def spots(self, data: Any) -> list[Spot]:
        return [(self.table, NAME)] if launch_in(value_at(data, (self.table, NAME))) else []

    def add(self, text: str) -> str:
        data = jsonc.parse(text)
        if (present := self.present(data)) is None:
            return jsonc.put(text, (self.table, NAME), self.fields)
        for key, value in self.fields.items():  # keys that the user has added, such as env, stay
            text = text if present.get(key) == value else jsonc.put(text, (self.table, NAME, key), value)
        return text

    def present(self, data: Any) -> Any:
        _require(data, (self.table,), dict)
        if (entry := value_at(data, (self.table, NAME))) is not None and not self.spots(data):
            raise ValueError(f"it has a server named {NAME} that `connect` did not write, and will not overwrite")
        return entry


class HookEntry(NamedTuple):
    event: str
    handler: dict[str, Any]
    grouped: bool  # handlers stand in groups that share a matcher

    def spots(self, data: Any) -> list[Spot]:
        spots = _items(data, ("hooks", self.event))
        if self.grouped:
            spots = [spot for group in spots for spot in _items(data, (*group, "hooks"))]
        return [spot for spot in spots if launch_in(value_at(data, spot))]

    def add(self, text: str) -> str:
        _require(data := jsonc.parse(text), ("hooks", self.event), list)
        if len(spots := self.spots(data)) == 1 and self._is_whole(data, spots[0]):
            return text
        text = without(text, self)
        return _appended(text, ("hooks", self.event), {"hooks": [self.handler]} if self.grouped else self.handler)

    def _is_whole(self, data: Any, spot: Spot) -> bool:
        return value_at(data, spot) == self.handler and not value_at(data, (*spot[:3], "matcher"))


class DenialEntry(NamedTuple):
    """A rule that shuts the home off: an item of a list, or with a `verdict`, a key of an object."""

    place: tuple[str, ...]
    rule: str
    verdict: str | None = None

    def spots(self, data: Any) -> list[Spot]:
        if self.verdict:
            return [spot] if value_at(data, spot := (*self.place, self.rule)) == self.verdict else []
        return [spot for spot in _items(data, self.place) if value_at(data, spot) == self.rule]

    def add(self, text: str) -> str:
        if self.spots(data := jsonc.parse(text)):
            return text
        if self.verdict and any(isinstance(value_at(data, way), str) for way in _ways(self.place)):
            return text  # one verdict for everything is the user's choice, and has no room for an exception
        _require(data, self.place, dict if self.verdict else list)
        if self.verdict:
            return jsonc.put(text, (*self.place, self.rule), self.verdict)
        return _appended(text, self.place, self.rule)


Entry = ServerEntry | HookEntry | DenialEntry


def without(text: str, entry: Entry) -> str:
    while spots := entry.spots(jsonc.parse(text)):
        text = jsonc.delete(text, spots[0])
    return text


def _appended(text: str, place: Spot, value: Any) -> str:
    return jsonc.put(text, (*place, len(_items(jsonc.parse(text), place))), value)


def _items(data: Any, place: Spot) -> list[Spot]:
    items = value_at(data, place)
    return [(*place, index) for index in range(len(items))] if isinstance(items, list) else []


def _ways(place: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [place[: depth + 1] for depth in range(len(place))]


def _require(data: Any, place: tuple[str, ...], kind: type) -> None:
    for way in _ways(place):
        wanted = kind if way == place else dict
        if not isinstance(value_at(data, way), wanted | None):
            raise ValueError(f"{'.'.join(way)} is not {'a list' if wanted is list else 'an object'}")
