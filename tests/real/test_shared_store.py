import pytest

from tests.real.support import need_root
from tests.support.binaries import OLD


@pytest.mark.parametrize("mode", [0o777, 0o1777], ids=oct)
def test_sixteen_users_at_once_under_umask_077(box, mode):
    need_root()
    for folder in (box.root, box.home):
        folder.mkdir(exist_ok=True)
        folder.chmod(mode)
    users = range(61001, 61017)
    children = [
        box.start("install", f"{OLD}-df9881f", "--cli-only", user=user, umask=0o077, HOME=box.home / str(user))
        for user in users
    ]
    said = [child.communicate()[0] for child in children]
    assert [child.returncode for child in children] == [0] * 16, said
    size = next(box.server.folder.glob(f"**/*{OLD}*")).stat().st_size
    assert box.server.bytes_sent(".run") == size
    assert box.litter() == []
    assert {box.nsys_version(user=user) for user in users} == {OLD}
