"""Writing the shims, and recognising one."""

import os
import shlex
from pathlib import Path

from nsysup.files import text_of, write_whole
from nsysup.nsys_tree import PROGRAMS
from nsysup.platforms import SBSA, X86_64
from nsysup.store.store import Store

_OPENING = "#!/bin/sh\n# nsysup shim\n"


# Where `mount` puts nsys in an image that has no folder to cover, and what it lays on that image's PATH.
CONTAINER_HOME = "/opt/nsysup/nsys"
_LAUNCHER = f"""#!/bin/sh
case $(uname -m 2>/dev/null) in
    aarch64) exec {CONTAINER_HOME}/{SBSA.target_folder}/nsys "$@" ;;
    *) exec {CONTAINER_HOME}/{X86_64.target_folder}/nsys "$@" ;;
esac
"""


def container_launcher(store: Store) -> Path:
    return store.meta / "container-nsys"


def is_shim(path: Path | str) -> bool:
    return text_of(path, len(_OPENING)) == _OPENING


def script(store: Store, program: str) -> bytes:
    text = (Path(__file__).parent / "shim.sh").read_text(encoding="utf-8")
    # The root goes last, so that nothing in its name is taken for a placeholder.
    for name, value in (("PROGRAM", program), ("BLANKS", " \t\r"), ("BOM", "\ufeff"), ("ROOT", store.root)):
        text = text.replace(f"@{name}@", shlex.quote(str(value)))
    return text.encode(errors="surrogateescape")


def outdated(store: Store) -> list[str]:
    """The shims to write. Someone else's file under such a name is left alone."""

    def needs_writing(program: str) -> bool:
        path = store.shims / program
        if not is_shim(path):
            return not os.path.lexists(path)
        return not os.access(path, os.X_OK) or path.read_bytes() != script(store, program)

    return list(filter(needs_writing, PROGRAMS))


def write(store: Store) -> None:
    store.create()
    # Now, because a user with a read-only home could not make it later.
    store.write_once(container_launcher(store), _LAUNCHER.rstrip(), 0o755)
    for program in outdated(store):
        store.make_folder(store.shims)
        try:
            write_whole(store.shims / program, script(store, program), 0o755, scratch=store.staging)
        except PermissionError:
            if not is_shim(store.shims / program):  # Another user's shim serves as well.
                raise
