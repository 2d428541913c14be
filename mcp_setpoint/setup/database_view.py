"""The results of joining a database, and of moving a ledger to one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JoinedView:
    home: str
    ledger: str
    different: list[str]  # from the policy in force

    def text(self) -> str:
        joined = f"{self.home} uses the ledger on {self.ledger}"
        if not self.different:
            return f"{joined}, and has the policy in force. See that its secrets.env is that of the other homes."
        return (
            f"{joined}, but acts only in manual: it differs from the policy in force in {', '.join(self.different)}.\n"
            "Copy policies/, tools/ and secrets.env from the home that applied it, then run `mcp-setpoint init` here."
        )


@dataclass(frozen=True)
class MovedView:
    ledger: str
    head: str
    rows: dict[str, int]

    def text(self) -> str:
        return (
            f"Moved and verified {sum(self.rows.values())} rows. The ledger is now on {self.ledger}.\n"
            f"Its head is still {self.head}.\n"
            "Restart any server or console of this home. ledger.sqlite is kept, and takes no more writes."
        )
