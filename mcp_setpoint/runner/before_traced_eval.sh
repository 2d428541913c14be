. "${BASH_SOURCE%/*}/before_eval.sh"
{
declare -a __trace=("$SETPOINT_TRACE" "${BASH_SOURCE%/*}/check_tracing.sh" "${EPOCHSECONDS-}") \
  __t_count=0 __t_text= __t_depth=0 __t_repeat=0 __t_own=0 __t_writer=$$ __t_number=0
unset SETPOINT_TRACE
__trace() {
  if [[ $BASH_COMMAND != "$__t_text" ]]; then
    __t_text=$BASH_COMMAND __t_repeat=0
    case $__t_text in
      set\ -eu | set\ -e | set\ -euo\ pipefail) ;;
      set* | shopt* | ulimit* | builtin* | *trap* | *SHELLOPTS* | *XTRACEFD* | *PS4=*) . "${__trace[1]}" command ;;
    esac
  elif ((${#BASH_SOURCE[@]} > __t_depth)); then
    __t_depth=${#BASH_SOURCE[@]}
    [[ $__t_repeat$__t_text == 0"${FUNCNAME[1]-}"* ]] || . "${__trace[1]}" handler
    return 0
  else
    __t_repeat=1
  fi
  __t_depth=${#BASH_SOURCE[@]}
  ((++__t_count % 100)) || . "${__trace[1]}" pace
  if [[ ${BASH_SOURCE[1]-} == "$0" ]]; then __t_own=1; elif ((__t_own)); then __t_own=0; else return 0; fi
  [[ -s $__trace ]] && builtin printf '%s %.1000s\0' \
    "$BASHPID $__t_writer $((++__t_number)) ${!:-0} $1 $__t_repeat $__t_own $__t_depth $BASH_LINENO" "$__t_text" >>"$__trace" ||
    . "${__trace[1]}" stop
  __t_writer=$BASHPID
}
((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 501)) && printf '%s\0' $$ >"$__trace" && set -T &&
  trap '{ __trace "$?" "${_-}" || : "$_"; } 2>/dev/null' DEBUG
} 2>/dev/null
