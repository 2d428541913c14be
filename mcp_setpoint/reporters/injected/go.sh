if [ "${1-} ${3-}" = "-C test" ]; then
  setpoint_there=$2 && shift 3 && set -- test -C "$setpoint_there" "$@"
fi
case ${1-} in
test) shift ;;
run | tool) exec_keeping_shim "$@" ;;
*) exec go "$@" ;;
esac
case ${1-} in
-C) cd -- "$2" && shift 2 || exit ;;
-C=*) cd -- "${1#-C=}" && shift || exit ;;
esac

setpoint_style=quiet setpoint_can_narrow=$setpoint_selecting
for setpoint_argument; do
  case ${setpoint_argument#-} in
  c | -c | n | h | help | -help | list | list=* | fuzz | fuzz=*)
    [ "$setpoint_argument" = "${setpoint_argument#-}" ] || exec go test "$@" ;;
  json | -json | json=true) setpoint_style=json ;;
  v | -v | v=true | test.v | bench | bench=*) [ $setpoint_style = json ] || setpoint_style=verbose ;;
  run | -run | run=* | -run=* | test.run*) setpoint_pattern= ;;
  tags | -tags | tags=* | -tags=* | coverpkg | -coverpkg | args) setpoint_can_narrow= ;;
  esac
done
[ -n "$setpoint_selecting" ] && [ ! -s "$setpoint_folder/go-packages" ] && exit 0

# Keep the arguments, with the selected packages in the place of `./...`.
for setpoint_argument; do
  shift
  case $setpoint_measuring:$setpoint_argument in yes:-failfast* | yes:--failfast*) continue ;; esac
  if [ "$setpoint_argument" = ./... ] && [ -n "$setpoint_can_narrow" ]; then
    setpoint_packages=$(cd -P . && go list -e -f '{{.Dir}}' ./... | grep -Fxf "$setpoint_folder/go-packages")
    if [ -n "$setpoint_packages" ]; then
      while [ -n "$setpoint_packages" ]; do
        setpoint_package=${setpoint_packages%%"$setpoint_newline"*}
        setpoint_packages=${setpoint_packages#"$setpoint_package"}
        setpoint_packages=${setpoint_packages#"$setpoint_newline"}
        set -- "$@" ".${setpoint_package#"$(pwd -P)"}"
      done
      continue
    fi
  fi
  set -- "$@" "$setpoint_argument"
done
[ -n "$setpoint_pattern" ] && set -- "-run=$setpoint_pattern" "$@"
[ -n "$setpoint_measuring" ] && set -- -count=1 -failfast=false "$@"

as_text() {
  [ $setpoint_style = json ] && exec cat
  case $(awk -W version 2>&1 </dev/null) in mawk*) set -- -W interactive ;; esac # or it waits for a full buffer
  awk "$@" -v style=$setpoint_style -f "$setpoint_folder/go/text.awk"
}

begin
{
  {
    {
      go test -json "$@" 2>&3 3>&- 4>&-
      echo $? >"$setpoint_report/status"
    } | tee "$setpoint_report/events" | as_text >&4
  } 3>&1 | tee "$setpoint_report/errors" >&2
} 4>&1
read -r setpoint_status <"$setpoint_report/status" || exit 1
[ -n "$setpoint_measuring" ] && [ -s "$setpoint_report/events" ] && exit 0 # so that `a && b` goes on to b
exit "$setpoint_status"
