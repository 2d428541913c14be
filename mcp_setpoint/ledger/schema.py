"""Bringing a ledger's tables up to date. Migrations run forwards only, and whole or not at all."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.store import Store

REVISION = "0002"  # the last in migrations/versions, named here so that a current ledger needs no Alembic
MIGRATIONS = Path(__file__).parent / "migrations"
_ADVISORY_LOCK = 0x5E7_9017  # any number that no other user of the database locks


async def migrate(store: Store, *, create: bool) -> None:
    async with store.reader.connect() as connection:
        found = await connection.run_sync(_revision, store)
    if found == REVISION:
        return
    if not found and not create:  # an empty one would pass for sound, and have no owner
        raise store.vacant()
    from alembic import command
    from alembic.config import Config

    def upgrade(connection: Connection) -> None:
        if connection.dialect.name == "postgresql":
            connection.execute(text(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})"))
        if _revision(connection, store) != REVISION:  # or another process got the lock first
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, REVISION)

    async with store.writer.begin() as connection:
        await connection.run_sync(upgrade)


def _revision(connection: Connection, store: Store) -> str | None:
    tables = set(inspect(connection).get_table_names())
    if not tables:
        return None
    if not tables >= {"alembic_version", "head"}:
        problem = f"{store.name} holds tables that are not a ledger's, such as {min(tables)}; it was left as it is."
        raise SetpointError(problem, "Give the ledger an empty database of its own.")
    found: str = connection.scalar(text("SELECT version_num FROM alembic_version")) or ""
    if found > REVISION:
        raise SetpointError(
            f"The ledger was written by a newer mcp-setpoint: its version is {found}, and this one knows {REVISION}.",
            "Upgrade mcp-setpoint. The ledger was left as it is.",
        )
    return found
