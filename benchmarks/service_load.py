"""Two replicas and 50 MCP clients file and take N actions (10,000): `service_load.py [N] [CLIENTS]`.

A replica is killed with SIGKILL in the middle of the action at a third of the way, and started again. PostgreSQL is
crashed in the middle of the one at two thirds, and started again. An owner settles what that leaves unknown.
"""

import itertools
import logging
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
from cluster import INITDB, Cluster, running_cluster
from mcp import Client
from replicas import Replica, outside_service, two_replicas
from sqlalchemy import select

from mcp_setpoint.autonomy.lapses import reading_after_lapses
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.ledger import Ledger, open_ledger
from mcp_setpoint.ledger.predictions import find, oldest_in, record_move
from mcp_setpoint.ledger.tables import predictions
from mcp_setpoint.owner.audit import verify_ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import add_token
from mcp_setpoint.rules.autonomy.life import Move, State

STALL_SECONDS = 120
MAY_BECOME = {"cleared": {"expired", "unknown", "failed", "taken"}, "unknown": {"failed", "taken"}}


class Load:
    def __init__(self, total: int, cluster: Cluster) -> None:
        self.total, self.cluster = total, cluster
        self.caps = {"send": 10 * total, "ration": max(1, total // 20)}  # every fifth filing is a ration
        self.replicas: list[Replica] = []
        self.runs: Counter[int] = Counter()  # at the actuator, by the filing's number
        self.acknowledged: dict[str, str] = {}
        self.seen: Counter[str] = Counter()
        self._numbers, self._counting = itertools.count(), threading.Lock()

    def policies(self, service: str) -> dict[str, str]:
        noon = f'timezone = "Etc/GMT{datetime.now(UTC).hour - 12:+}"\n'  # so that the caps' day does not end
        return {
            "actions": "".join(f'[actions.{name}]\neffects = []\nurl = "{service}/"\n' for name in self.caps),
            "autonomy": noon + "".join(f"[promoted.{name}]\ndaily_cap = {cap}\n" for name, cap in self.caps.items()),
            "fleet": 'channels = ["a", "b"]\nframe = "5s"\n',
        }

    def actuate(self, _path: str, arguments: dict[str, int]) -> None:
        with self._counting:
            self.runs[arguments["number"]] += 1
            so_far = self.runs.total()
        if so_far == self.total // 3:
            (victim := self.replicas[arguments["replica"]]).kill()
            self.seen["replicas killed"] += 1
            victim.start()
        if so_far == self.total * 2 // 3:
            self.cluster.crash()
            self.seen["database crashes"] += 1
            threading.Timer(1, self.cluster.start).start()

    async def agent(self, token: str, first: int) -> None:
        """It turns to the other replica when one fails it, and tries again the clearance that it was using."""
        held: list[str] = []
        for replica in itertools.cycle([first, 1 - first]):
            try:
                async with self.replicas[replica].client(token) as client:
                    for _ in range(25):  # then the other again, so that one that was away gets its share back
                        if len(self.runs) >= self.total:
                            return
                        await self._act(client, replica, held)
            except Exception:  # whatever the SDK makes of a dead or unwell server
                self.seen["connections that failed"] += 1
                await anyio.sleep(0.5)

    async def _act(self, client: Client, replica: int, held: list[str]) -> None:
        if not held:
            number = next(self._numbers)
            action = {
                "action_type": "send" if number % 5 else "ration",
                "arguments": {"number": number, "replica": replica},
            }
            filed = await self._call(
                client, "file_prediction", outcome="It arrives", due="1d", probability=0.9, **action
            )
            if filed.get("state") != "cleared":
                capped = "daily cap" in str(filed.get("reasons"))
                self.seen["filings held by the cap" if capped else "filings held or refused otherwise"] += 1
                return await anyio.sleep(0 if capped else 0.5)
            held.append(filed["id"])
        await self._call(client, "take_action", id=held[0])
        return held.clear()

    async def _call(self, client: Client, tool: str, **arguments: Any) -> dict[str, Any]:
        result = await client.call_tool(tool, arguments)
        if result.is_error:
            self.seen["tool errors"] += 1
            return {}
        answer: dict[str, Any] = result.structured_content
        self.acknowledged[answer["id"]] = answer["state"]
        return answer

    async def owner(self, ledger: Ledger) -> None:
        """An unknown action holds its type until it is settled.

        This owner has the actuator's own count, so skips the minute for which `settle` would wait after a kill.
        """
        while True:
            unknown = []
            with suppress(SetpointError):
                async with reading_after_lapses(ledger) as connection:
                    unknown = await oldest_in(connection, State.UNKNOWN, None)
            await anyio.sleep(0.5)  # for the last requests of a replica that died
            for lost in (each for each in unknown if not each.acting_in):
                with suppress(SetpointError):
                    move = Move.TAKE if lost.request.arguments["number"] in self.runs else Move.FAIL
                    async with ledger.writing() as writing:
                        before = await find(writing.connection, lost.id)
                        await record_move(writing, move, before, before.moved(move, writing.now), Owner().actor)
                    self.seen["actions settled by the owner"] += 1

    async def watchdog(self) -> None:
        while True:
            before = len(self.runs)
            await anyio.sleep(STALL_SECONDS)
            if len(self.runs) == before:
                logs = "".join(replica.log.read_text()[-2000:] for replica in self.replicas)
                raise RuntimeError(f"Stalled at {before} actions. {dict(self.seen)}\n{logs}")

    async def checks(self, ledger: Ledger) -> dict[str, bool]:
        async with ledger.reading() as connection:
            rows = (await connection.execute(select(predictions))).all()
        states = {row.id: row.state for row in rows}
        ran = [row for row in rows if row.arguments["number"] in self.runs]
        cleared = Counter(row.action_type for row in rows if row.cleared_by)
        audit, cap = await verify_ledger(ledger), self.caps["ration"]
        rations = sum(times for number, times in self.runs.items() if number % 5 == 0)
        return {
            f"nothing acknowledged is lost ({len(self.acknowledged)} predictions)": all(
                states.get(id) in {said, *MAY_BECOME.get(said, ())} for id, said in self.acknowledged.items()
            ),
            "whatever is recorded as taken ran": {row.id for row in rows if row.state == "taken"}
            <= {row.id for row in ran},
            "whatever ran is recorded as taken or unknown": len(ran) == len(self.runs)
            and all(row.cleared_by and row.state in ("taken", "unknown") for row in ran),
            "no action ran twice": max(self.runs.values()) == 1,
            f"the cap of {cap} bound and held ({cleared['ration']} cleared, {rations} run)": (
                rations <= cleared["ration"] == cap and self.seen["filings held by the cap"] > 0
            ),
            f"the ledger verifies ({audit.events} events)": audit.fault is None,
        }


async def drive(load: Load, clients: int) -> bool:
    async with open_ledger(load.replicas[0].home) as ledger:
        tokens = [await add_token(ledger, Owner(), f"agent-{number}") for number in range(clients)]
        began = time.monotonic()
        async with anyio.create_task_group() as background:
            background.start_soon(load.owner, ledger)
            background.start_soon(load.watchdog)
            async with anyio.create_task_group() as agents:
                for number, token in enumerate(tokens):
                    agents.start_soon(load.agent, token, number % 2)
            background.cancel_scope.cancel()
        seconds, checks = time.monotonic() - began, await load.checks(ledger)
    print(
        f"{load.runs.total()} actions by {clients} clients in {seconds:.0f} s: {len(load.runs) / seconds:.1f} a second"
    )
    print(*(f"{count:>8} {what}" for what, count in sorted(load.seen.items())), sep="\n")
    print(*(f"{'ok' if holds else 'FAILED':>8} {claim}" for claim, holds in checks.items()), sep="\n")
    return all(checks.values())


def main(total: int = 10_000, clients: int = 50) -> bool:
    logging.getLogger("mcp").setLevel(logging.CRITICAL)
    initdb = next(filter(None, map(shutil.which, INITDB)), None) or sys.exit("PostgreSQL's initdb is not installed.")
    with running_cluster(initdb) as cluster, tempfile.TemporaryDirectory() as folder:
        load, database = Load(total, cluster), cluster.url_with_password(cluster.new_database())
        with (
            outside_service(load.actuate) as service,
            two_replicas(Path(folder), database, **load.policies(service)) as load.replicas,
        ):
            return anyio.run(drive, load, clients)


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
