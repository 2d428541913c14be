# The start of every shim. It takes itself off PATH, which leaves the real program first.
setpoint_rest=$PATH:
PATH=
while [ -n "$setpoint_rest" ]; do
  [ "${setpoint_rest%%:*}" = "$setpoint_shims" ] || PATH=$PATH${setpoint_rest%%:*}:
  setpoint_rest=${setpoint_rest#*:}
done
PATH=${PATH%:}

# What a test starts is that test's own business.
[ "${SETPOINT_INSIDE_TESTS-}" = "$setpoint_folder" ] && exec "$setpoint_program" "$@"
