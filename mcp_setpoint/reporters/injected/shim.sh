# The start of every shim. It takes itself off PATH, which leaves the real program first.
setpoint_path=$PATH
setpoint_rest=$PATH:
PATH=
while [ -n "$setpoint_rest" ]; do
  [ "${setpoint_rest%%:*}" = "$setpoint_shims" ] || PATH=$PATH${setpoint_rest%%:*}:
  setpoint_rest=${setpoint_rest#*:}
done
PATH=${PATH%:}

# What a test starts is that test's own business.
[ "${SETPOINT_INSIDE_TESTS-}" = "$setpoint_folder" ] && exec "$setpoint_program" "$@"

# For a command that may come back to this program, as `bun run test` does.
exec_keeping_shim() {
  setpoint_real=$(command -v "$setpoint_program") || exec "$setpoint_program" "$@"
  # A version manager's own shim may look on PATH, and find this one again.
  [ "${SETPOINT_SHIM_PROCESS-}" = $$ ] || PATH=$setpoint_path
  SETPOINT_SHIM_PROCESS=$$ exec "$setpoint_real" "$@"
}

# Makes the folder for this run's report.
begin() {
  setpoint_number=10000
  until mkdir "$setpoint_folder/$setpoint_program/$setpoint_number" 2>/dev/null; do
    [ -e "$setpoint_folder/$setpoint_program/$setpoint_number" ] || exit 126
    setpoint_number=$((setpoint_number + 1))
  done
  setpoint_report=$setpoint_folder/$setpoint_program/$setpoint_number
  pwd -P >"$setpoint_report/cwd"
  export SETPOINT_INSIDE_TESTS="$setpoint_folder"
}
