# shellcheck shell=bash
# Gives each eval a project and a home of its own, and the product only through its command line.
set -euo pipefail
source "$SETPOINT_HELPERS"

scratch=$(mktemp -d)
mkdir "$scratch/project"
cd "$scratch/project"
git init -q
export MCP_SETPOINT_HOME=$scratch/home XDG_CACHE_HOME=$scratch/cache
mkdir "$MCP_SETPOINT_HOME"

# setpoint ARGUMENT...: sets OUT and STATUS.
setpoint() {
  STATUS=0
  OUT=$("$SETPOINT_PYTHON" -m mcp_setpoint "$@") || STATUS=$?
}

# owner ARGUMENT...: the same, signed with the owner's passphrase.
owner() {
  setpoint "$@" --passphrase-stdin <<<'correct horse battery'
}

# call TOOL JSON: one call over real stdio. Sets OUT to the structured result.
call() {
  OUT=$("$SETPOINT_PYTHON" "$SUITE_DIR/shared/call.py" "$@")
}

# add_eval NAME SCRIPT
add_eval() {
  mkdir -p "setpoint-evals/shop/$1"
  printf '%s\n' "$2" >"setpoint-evals/shop/$1/test.sh"
}
