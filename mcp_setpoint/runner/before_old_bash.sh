# macOS's own bash is 3.2. An ERR trap would change PIPESTATUS there, so it gets a warning instead.
echo 'warning: in bash 3.2 a failing [[ ]] does not stop a script under set -e. Add || exit 1.'
unset BASH_ENV
