exec {__log}>&2;set -E;trap '. "${SETPOINT_EXPLAIN:-/dev/null}" 2>/dev/null' ERR;BASH_ENV=${SETPOINT_BASH_ENV-};[[ $BASH_ENV ]]||unset BASH_ENV
