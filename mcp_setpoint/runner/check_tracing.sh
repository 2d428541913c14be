# shellcheck shell=bash
# Sourced by the DEBUG trap of before_traced_eval.sh. It ends the trace before the script would notice it or spoil it.
# The argument says what to look at: the next `command`, the function of a trap's `handler`, or the `pace` of commands.
# With `stop`, the trace just ends.
#
# Every eval reads before_traced_eval.sh, and pays for each word of it. So its reasons are here:
# - __trace holds the trace's path, this file's, and the time of the start. evals/tracing.py describes the records.
# - The __t_ variables describe the last command and the last record. They are arrays because `set -a` exports no array.
# - Bash leaves BASH_COMMAND as it is on entering a function, and throughout a trap. An entry gets no record.
# - Of the commands in a sourced file, only the first after one in test.sh gets a record.
# - The trace is opened for each record, since a script may close or reuse any descriptor.
# - An empty trace has been ended, by this process or another.
# - Bash 4.4 lets a DEBUG trap change BASH_COMMAND inside other traps. No release before 5.1 is traced.
# - The trap passes $_ as its last argument, which restores it. Its standard error is dropped for the sake of `set -x`.

__trace_is_unsafe() {
  local __command=${1#builtin }
  __command=${__command#command }
  case $__command in
    trap\ *RETURN* | trap\ *DEBUG*) ;; # under `set -T` every function would inherit it
    trap | trap\ *) [[ ${__command##* } != @(+([[:upper:][:digit:]])|exit|err|int|term) ]] ;;
    *[\(\`]trap[\)\`]* | *[\(\`]trap\ -p[\)\`]*) ;; # a subshell that changes a trap no longer lists its parent's
    set\ --\ *) return 1 ;;
    set | set\ [-+]o | set\ *[Tv\$\>]* | set\ *functrace*) ;;
    shopt*extdebug* | shopt*functrace* | shopt*verbose* | ulimit\ *) ;;
    *SHELLOPTS* | *BASH_XTRACEFD* | *PS4=*\$\(*) ;;
    *) return 1 ;;
  esac
}

# The commands of a handler cannot be seen as they come, so its text is read beforehand.
__trace_is_unsafe_function() {
  local __line __text
  [[ $1 != ?(_)_setpoint_* ]] || return 1
  __text=$(builtin declare -f -- "$1")
  [[ $__text == *@(trap|set|shopt|ulimit|SHELLOPTS|XTRACEFD)* ]] || return 1
  while IFS=' ' builtin read -r __line; do
    ! __trace_is_unsafe "${__line%;}" || return 0
  done <<<"$__text"
  return 1
}

# Every hundredth command of each process adds a mark to one file. An eval may run 5,000 commands, and 500 more for each
# second, which is enough for a poll. A busy loop soon runs at full speed again.
__trace_is_too_busy() {
  local __marks=
  builtin printf x >>"$__trace.marks"
  IFS= builtin read -r __marks <"$__trace.marks"
  [[ ! -s $__trace ]] || ((${#__marks} > 50 + 5 * (${EPOCHSECONDS:-0} - __trace[2])))
}

# A `return` out here would make bash forget that it is in a trap.
if case $1 in
  command) __trace_is_unsafe "$BASH_COMMAND" ;;
  handler) __trace_is_unsafe_function "${FUNCNAME[2]}" ;;
  pace) __trace_is_too_busy ;;
esac then
  builtin trap - DEBUG
  builtin set +T
  [[ ! -s $__trace ]] || : >|"$__trace"
fi
