. "${BASH_SOURCE%/*}/before_eval.sh"
{
__trace=("$SETPOINT_TRACE" "${BASH_SOURCE%/*}/check_tracing.sh")
unset SETPOINT_TRACE
__trace() {
  local __status=$? __again=0 __own=0 __depth=${#BASH_SOURCE[@]}
  if [[ $BASH_COMMAND == "${__trace_command-}" ]]; then
    if ((__again = 1, __depth > __trace_at[1])); then
      ((__trace_at[1] = __depth, !__trace_at[2])) || . "${__trace[1]}" handler
      return 0
    fi
  elif __trace_command[0]=$BASH_COMMAND; [[ $BASH_COMMAND == @(*trap*|set*|*'n set '*|shopt*|ulimit*|*SHELLOPTS*|*XTRACEFD*|*PS4=*) ]]; then
    . "${__trace[1]}" command
  fi
  [[ ${BASH_SOURCE[1]-} != "$0" ]] || __own=1
  if ((__own || __trace_at[3])); then
    [[ -s $__trace ]] && builtin printf '%s %.1000s\0' \
      "$BASHPID ${__trace_at[4]} $((++__trace_at[5])) ${!:-0} $__status $__again $__own $__depth $BASH_LINENO" \
      "$BASH_COMMAND" >>"$__trace" || . "${__trace[1]}" stop
    __trace_at[4]=$BASHPID
  fi
  ((__trace_at[1] = __depth, __trace_at[2] = __again, __trace_at[3] = __own, ++__trace_at < 10000)) || . "${__trace[1]}" stop
}
__trace_at=(0 0 0 0 $$ 0)
((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 501)) && printf '%s\0' $$ >"$__trace" && set -T &&
  trap '{ __trace "${_-}" || : "$_"; } 2>/dev/null' DEBUG
} 2>/dev/null
