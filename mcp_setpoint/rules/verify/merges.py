"""The verdict on a change that joins two lines of work. Only what neither of them had is the change's doing."""

from collections.abc import Collection
from dataclasses import replace

from mcp_setpoint.rules.verify.verdict import Finding, Judgement, Kind


def of_a_merge(ours: Judgement, theirs: Judgement, only_theirs: Collection[str]) -> Judgement:
    """Each is of the same code, against one side. `only_theirs` are the files that our side had left as they were."""
    if theirs.unknown:
        unproven = [*ours.findings[Kind.UNPROVEN], *ours.findings[Kind.PROVEN]]
        return ours._replace(findings=ours.findings | {Kind.PROVEN: [], Kind.UNPROVEN: unproven})
    there = {kind: {finding.id for finding in findings} for kind, findings in theirs.findings.items()}
    unknown_to_them = {finding.id for findings in theirs.findings.values() for finding in findings if finding.is_new}

    def is_the_changes(kind: Kind, finding: Finding) -> bool:
        match kind:
            case Kind.BROKEN:
                return finding.id not in there[Kind.FAILING_BEFORE]
            case Kind.REWRITTEN | Kind.EDITED:
                return finding.id in there[kind] or finding.id in unknown_to_them
            case Kind.DROPPED:
                return finding.id in there[kind] or finding.file not in only_theirs
            case Kind.SUSPECT | Kind.PROVEN:
                return finding.id in there[kind]
            case Kind.UNPROVEN:
                return finding.id in unknown_to_them
        return True

    findings: dict[Kind, list[Finding]] = {kind: [] for kind in Kind}
    for kind, found in ours.findings.items():
        for each in found:
            finding = replace(each, is_new=each.is_new and each.id in unknown_to_them)
            if is_the_changes(kind, finding):
                findings[kind].append(finding)
            elif kind is Kind.BROKEN:
                findings[Kind.FAILING_BEFORE].append(finding)
            elif kind is Kind.PROVEN and finding.is_new:
                findings[Kind.UNPROVEN].append(finding)
    return ours._replace(findings=findings)
