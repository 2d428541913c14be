[ "${1-}" = test ] || exec_keeping_shim "$@"
shift

# Keep the arguments, less those that would end the run early or slow it.
setpoint_has_filter= setpoint_drop=
for setpoint_argument; do
  shift
  [ -n "$setpoint_drop" ] && setpoint_drop= && continue
  case $setpoint_measuring:$setpoint_argument in
  yes:--reporter | yes:--reporter-outfile) setpoint_drop=yes && continue ;;
  yes:--reporter=* | yes:--reporter-outfile=* | yes:--bail* | yes:--watch | yes:--coverage | yes:--changed*) continue ;;
  :--reporter* | *:-h | *:--help) setpoint_untouched=yes ;;
  *:-*) ;;
  *) setpoint_has_filter=yes ;;
  esac
  set -- "$@" "$setpoint_argument"
done
[ -n "${setpoint_untouched-}" ] && exec bun test "$@"

# Filters add up, so ours can narrow only a command that has none.
if [ -n "$setpoint_selecting" ]; then
  setpoint_here=$(pwd -P) setpoint_found=
  while IFS= read -r setpoint_file; do
    case $setpoint_file in "$setpoint_here"/*) setpoint_found=yes ;; *) continue ;; esac
    [ -n "$setpoint_has_filter" ] || set -- "$@" "${setpoint_file#"$setpoint_here"/}"
  done <"$setpoint_folder/bun-files"
  [ -n "$setpoint_found$setpoint_has_filter" ] || exit 0
  set -- --pass-with-no-tests "$@"
fi

begin
bun test --reporter=junit --reporter-outfile="$setpoint_report/report.xml" "$@"
setpoint_status=$?
echo $setpoint_status >"$setpoint_report/status"
[ -n "$setpoint_measuring" ] && [ -s "$setpoint_report/report.xml" ] && exit 0 # so that `a && b` goes on to b
exit $setpoint_status
