# `NODE_OPTIONS=--experimental-vm-modules jest` has dropped the preload.
case ${NODE_OPTIONS-} in
*"$setpoint_option"*) ;;
*) export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }$setpoint_option" ;;
esac
exec_keeping_shim "$@"
