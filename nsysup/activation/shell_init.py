"""What `nsysup init` prints: PATH, the hook by which `use` reaches the shell, and completion."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from nsysup.activation.environment import Changes
from nsysup.activation.syntax import SHELL_SYNTAX, quote_csh, quote_fish, render
from nsysup.settings import Settings
from nsysup.system.files import text_of

# The hook sets these for `use`: its shell's name, and a file whose content it then runs.
SHELL_VARIABLE, CODE_VARIABLE = "NSYSUP_SHELL", "NSYSUP_SHELL_CODE"
RC_MARK = "# Added by `nsysup init --write`"

_POSIX_HOOK = """\
nsysup() {
    case "${1-} ${2-}" in
    use\\ * | shell\\ * | -*\\ use | -*\\ shell)
        local _nsysup_code
        { _nsysup_code=$(NSYSUP_SHELL=@SHELL@ NSYSUP_SHELL_CODE=/dev/fd/3 @RUN@ "$@" 3>&1 >&4); } 4>&1 || return
        eval "$_nsysup_code"
        ;;
    *) @RUN@ "$@" ;;
    esac
}
"""
_HOOKS = {
    "bash": _POSIX_HOOK
    + """\
_nsysup_complete() {
    local line=${COMP_LINE:0:COMP_POINT} word
    local typed=${line##* }
    COMPREPLY=()
    # bash also splits words at @, and replaces only the last piece.
    while IFS= read -r word; do
        COMPREPLY+=("${word#"${typed%"$2"}"}")
    done < <(@RUN@ _complete -- "$line")
}
complete -o default -F _nsysup_complete nsysup
""",
    "zsh": _POSIX_HOOK
    + """\
_nsysup_complete() {
    local -a found
    found=(${(f)"$(@RUN@ _complete -- "${words[1,CURRENT-1]} $PREFIX")"})
    if (( $#found )); then compadd -a found; else _files; fi
}
if [[ -o interactive ]]; then
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i -D; }
    compdef _nsysup_complete nsysup
fi
""",
    "fish": """\
function nsysup
    if string match -qr -- '^(-\\S+ )?(use|shell) ' "$argv "
        set -l code (mktemp)
        NSYSUP_SHELL=fish NSYSUP_SHELL_CODE=$code @RUN@ $argv
        set -l result $status
        source $code
        command rm -f $code
        return $result
    end
    @RUN@ $argv
end
function _nsysup_complete
    @RUN@ _complete -- (commandline -cp | string collect); or __fish_complete_path (commandline -ct)
end
complete -e -c nsysup
complete -c nsysup -f -a '(_nsysup_complete)'
""",
    "tcsh": """\
set _nsysup = (@RUN@);
set _nsysup_hook = @HOOK@;
alias nsysup 'source $_nsysup_hook:q --';
complete nsysup 'n/{doctor,analyze,link,mount,mirror,modulefiles,profile,--from}/f/' 'p/*/`$_nsysup:q _complete`/';
""",
}
_QUOTE: dict[str, Callable[[str], str]] = {"sh": shlex.quote, "fish": quote_fish, "csh": quote_csh}


def script(shell: str, launcher: Sequence[str], path: Changes) -> str:
    hook = _HOOKS[shell].replace("@SHELL@", shell)
    hook = hook.replace("@HOOK@", quote_csh(str(Path(__file__).with_name("hook.csh"))))
    return render(path, SHELL_SYNTAX[shell]) + hook.replace("@RUN@", _command(shell, launcher))


def loading_line(shell: str, launcher: Sequence[str] = ("nsysup",), arguments: str | None = None) -> str:
    """The line that has a shell run what nsysup prints."""
    command = f"{_command(shell, launcher)} {arguments or f'init {shell}'}"
    return {"fish": f"{command} | source", "tcsh": f'eval "`{command}`"'}.get(shell, f'eval "$({command})"')


def users_shell(settings: Settings) -> str | None:
    """The shell that started us, or else the login shell."""
    parent = text_of(f"/proc/{os.getppid()}/comm").strip()
    names = (settings.environ.get(SHELL_VARIABLE), parent, Path(settings.environ.get("SHELL", "")).name)
    known = ("tcsh" if name == "csh" else name for name in names)
    return next((name for name in known if name in SHELL_SYNTAX), None)


def rc_file(shell: str, settings: Settings) -> Path:
    home = settings.home
    if shell == "fish":
        return settings.config_dir.parent / "fish/config.fish"
    if shell == "tcsh":
        # tcsh skips .cshrc once .tcshrc exists, so creating that would lose the user's set-up.
        return home / (".cshrc" if (home / ".cshrc").exists() and not (home / ".tcshrc").exists() else ".tcshrc")
    return home / ".bashrc" if shell == "bash" else Path(settings.environ.get("ZDOTDIR") or home) / ".zshrc"


def add_to_rc_file(path: Path, shell: str, launcher: Sequence[str]) -> bool:
    """Append the loading line, unless the file has one."""
    text = text_of(path, limit=-1)
    if re.search(r"^[^#\n]*nsysup\W* init\b", text, re.MULTILINE):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8", errors="surrogateescape") as file:
        file.write(f"\n{RC_MARK}\n{loading_line(shell, launcher)}\n")
    return True


def _command(shell: str, launcher: Sequence[str]) -> str:
    return " ".join(map(_QUOTE[SHELL_SYNTAX[shell]], launcher))
