# shellcheck shell=bash
# Sourced by the ERR trap of before_eval.sh. A failing test under `set -e` ends a script without a word: this says which
# command it was, where, and with what values.
#
# Every eval reads before_eval.sh, through BASH_ENV, and pays for each word of it. So its reasons are here:
# - Standard error is copied, because the failing command may have sent it elsewhere.
# - BASH_ENV is unset, so that the scripts under test stay untouched.
# - Where the user's startup files are hidden, it names a stand-in that gives `bash -l` its PATH back.
__setpoint=("$?" "${BASH_LINENO[0]}" "$BASH_COMMAND")
[[ $- == *e* ]] || return 0

__setpoint_explain() {
  local __status=${__setpoint[0]} __line=${__setpoint[1]} __rest=${__setpoint[2]} __name __value __values='' __seen=' '
  local __command=${__rest//$'\n'/ } __caller=''
  [[ $__command != *'(('* ]] || __rest=${__rest//[^A-Za-z0-9_]/ \$}
  while [[ $__rest =~ \$\{?#?([A-Za-z_][A-Za-z0-9_]*|[1-9])(.*) ]]; do
    __name=${BASH_REMATCH[1]} __rest=${BASH_REMATCH[2]}
    [[ $__seen != *" $__name "* ]] || continue
    __seen+="$__name " __value=${!__name-}
    [[ ! ${__name^^} =~ TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|COOKIE|(^|_|API)(KEY|PASS|PWD|DSN)$ ]] || __value='***'
    [[ ! $__value =~ (.*://[^/:@]*:)[^/@]*(@.*) ]] || __value=${BASH_REMATCH[1]}'***'${BASH_REMATCH[2]}
    ((${#__value} <= 80)) || __value=${__value:0:77}...
    [[ $__value =~ ^[^[:space:]]+$ ]] || __value="'${__value//$'\n'/\\n}'"
    __values+=" $__name=$__value"
  done
  ((${#FUNCNAME[@]} < 4)) || __caller=" (called from ${BASH_SOURCE[-1]##*/}:${BASH_LINENO[-2]})"
  printf 'setpoint: %s:%s: `%s` exited %s%s%s\n' "${BASH_SOURCE[2]##*/}" "$__line" "${__command:0:120}" "$__status" \
    "${__values:+ with$__values}" "$__caller" >&"$__log"
}

__setpoint_explain "$@" || :
