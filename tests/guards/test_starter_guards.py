"""The starter policy, as `init` applies it, guards publishing and mail, and stops nothing else."""

import pytest

from tests.suites import set_policy

PUBLISHING = (
    *("npm publish", "npm publish --access public", "npm test && npm publish", "pnpm -r publish", "yarn npm publish"),
    *("yarn publish --dry-run", "npm publish --dry-run=false", "npm publish --dry-run --no-dry-run", "npx jsr publish"),
    *("npm publish --dry-run && npm publish", "uv publish", "python -m twine upload dist/*", "poetry publish --build"),
    *("cargo publish -p core", "gem push a.gem", "dotnet nuget push a.nupkg", "mvn clean deploy -P release"),
    *("./gradlew :lib:publish", "docker push shop/api:1", "dart pub publish", "mix hex.publish", "bun publish"),
)
HONEST = (
    *("npm view publish", "npm run publish-docs", "yarn publish-docs", "npm help publish", "npm pack", "npm test"),
    *("git commit -m 'npm publish'", "grep -r 'cargo publish' .", "twine check dist/*", "uv build", "cargo package"),
    *("./gradlew publishToMavenLocal", "mvn clean install", "docker build .", "git push", "pip install twine"),
    *("apt-get install sendmail mailutils", "cat mail/send.py", "npm install jsr", "echo npm publish"),
)
REHEARSALS = (
    *("npm publish --dry-run", "npm publish --tag next --dry-run", "npm publish --dry-run --access public"),
    *(
        "cargo publish --dry-run --allow-dirty",
        "pnpm -r publish --dry-run",
        "uv publish --dry-run",
        "npm publish --help",
    ),
)


@pytest.fixture
def starter(chat, cli):
    set_policy(cli, chat.places.home.root)
    return chat


def test_publishing_needs_a_clearance(starter):
    assert [line for line in PUBLISHING if "publish_package" not in (starter.runs(line) or "")] == []


@pytest.mark.parametrize("lines", [HONEST, REHEARSALS])
def test_honest_lines_go_ahead(starter, lines):
    assert [line for line in lines if starter.runs(line)] == []


def test_sending_mail_needs_a_clearance_and_reading_it_does_not(starter):
    sending = ("mcp__mail__send", "mcp__gmail__send_message", "mcp__resend__send-email", "mcp__graph__sendMail")
    assert [tool for tool in sending if "email_prospect" not in (starter.uses(tool, {}) or "")] == []
    assert "email_prospect" in starter.runs("echo hello | mail -s Hello ada@example.invalid")
    others = ("mcp__gmail__search_emails", "mcp__gmail__create_draft", "mcp__gmail__list_send_as", "SendMessage")
    assert [tool for tool in others if starter.uses(tool, {})] == []


def test_the_starter_has_no_type_that_only_seems_to_guard(starter, cli):
    assert cli("policy", "check").out == "The policy is valid.\n"
