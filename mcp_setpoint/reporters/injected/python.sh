# `PYTHONPATH=src pytest` has dropped the plugin's folder.
case :${PYTHONPATH-}: in
*:"$setpoint_folder/python":*) ;;
*) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$setpoint_folder/python" ;;
esac
exec "$setpoint_program" "$@"
