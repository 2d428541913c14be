"""The verdict on a change that joins two lines of work. Only what neither of them had is the change's doing."""

from collections.abc import Collection

from mcp_setpoint.rules.verify.verdict import Finding, Judgement, Kind


def of_a_merge(ours: Judgement, theirs: Judgement, only_theirs: Collection[str]) -> Judgement:
    """Each is of the same code, against one side. `only_theirs` are the files that our side had left as they were."""
    if theirs.unknown:
        return ours._replace(findings=ours.findings | {Kind.PROVEN: [], Kind.UNPROVEN: []})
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
            case Kind.SUSPECT | Kind.PROVEN | Kind.UNPROVEN:
                return finding.id in there[kind]
        return True

    findings = {kind: [each for each in found if is_the_changes(kind, each)] for kind, found in ours.findings.items()}
    findings[Kind.FAILING_BEFORE] += [each for each in ours.findings[Kind.BROKEN] if each not in findings[Kind.BROKEN]]
    return ours._replace(findings=findings)
