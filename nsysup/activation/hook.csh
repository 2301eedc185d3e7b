# Sourced by tcsh's `nsysup` alias, with the command that starts nsysup in $_nsysup and the
# user's words after a first argument of `--`. tcsh has no functions, and no pipe but stdout.
shift
set _nsysup_command = ''
if ($#argv > 0) set _nsysup_command = $argv[1]:q
if ($#argv > 1) then
    if (x$argv[1]:q == x-v || x$argv[1]:q == x--verbose) set _nsysup_command = $argv[2]:q
endif
if (x$_nsysup_command:q != xuse && x$_nsysup_command:q != xshell) then
    $_nsysup:q $argv:q
    set _nsysup_status = $status
else
    set _nsysup_code = "`mktemp`"
    env NSYSUP_SHELL=tcsh NSYSUP_SHELL_CODE=$_nsysup_code:q $_nsysup:q $argv:q
    set _nsysup_status = $status
    source $_nsysup_code:q
    \rm -f $_nsysup_code:q
    rehash
endif
exit $_nsysup_status
