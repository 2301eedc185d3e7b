"""profile and analyze with the real nsys, sudo and sshd."""

import csv
import os
import signal
import subprocess
from collections import Counter

import pytest

from tests.real.support import NOBODY, capture, need_root
from tests.support import archives, binaries
from tests.support.binaries import NEW, OLD
from tests.support.real_exports import export_with_kernels
from tests.support.sandbox import need
from tests.support.server import free_port, wait_for_port

AWKWARD = ["a  b", "it's", '"q" $HOME `id` !x \\n', "", "%s é"]
SHOW = ["sh", "-c", 'printf "[%s]" "$@"; cat; sleep 0.2; exit 7', "sh", *AWKWARD]


def test_as_under_plain_nsys(box):
    box.run("link", binaries.tree(NEW))
    plain = box.call("nsys", "profile", "-t", "osrt", "-o", "plain", *SHOW, stdin=b"input", status=7)
    ours = box.run("profile", "-t", "osrt", "-o", "ours", "--", *SHOW, stdin=b"input", status=7)
    assert ours.stdout.partition("Generating")[0] == plain.stdout.partition("Generating")[0] != ""
    assert ours.stderr.endswith(f"Report: {box.cwd}/ours.nsys-rep\n")


def test_a_real_report_with_no_kernels(box):
    box.run("link", binaries.newest_nsys())
    assert "error [no-cuda-data]" in box.run("profile", "--strict", "-o", "empty", "sleep 0.2", status=1).stderr
    assert box.json("analyze", "empty.nsys-rep")["reports"][0]["findings"][0]["id"] == "no-cuda-data"


def test_debians_nsys_is_stopped_before_or_explained_after(box):
    box.env["PATH"] = f"{binaries.debian_layout(OLD)}/usr/bin:{box.env['PATH']}"
    assert "error [importer-missing]" in box.fails("profile", "--", "sleep", "0.2")
    said = capture(box, box.program, "profile", "--no-checks", "-o", "old", "--", "sleep", "0.2")
    assert "error [importer-missing]" in said
    assert f"Report: {box.cwd}/old.qdstrm" in said


def test_sudo_keeps_the_selection_and_gives_the_report_back(box):
    """The rule is in a private mount namespace, so the machine's own sudoers stay as they are."""
    need_root()
    need("sudo", "setpriv")
    box.run("link", binaries.tree(NEW))
    box.install_cupti("12.4.127")
    archives.write_tree(box.folder, {"sudoers.d/test": b"nobody ALL=(ALL) NOPASSWD: ALL\n"})
    os.chown(box.cwd, NOBODY, NOBODY)
    script = f"mount --bind {box.folder}/sudoers.d /etc/sudoers.d && "
    script += f'exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"'
    program = ["sh", "-c", 'echo "$(id -u) $MINE $NSYS_CUPTI_LIBRARY_PATH"; sleep 0.2']
    env = {"NSYSUP_CUPTI_VERSION": "12", "MINE": "kept", "TMPDIR": box.cwd}
    prefix = ["unshare", "-m", "sh", "-c", script, "sh"]
    done = box.run("profile", "--sudo", "-t", "osrt", "-o", "mine", "--", *program, prefix=prefix, **env)
    assert f"0 kept {box.root}/cupti/12.4.127/nsys" in done.stdout
    assert (box.cwd / "mine.nsys-rep").stat().st_uid == NOBODY
    box.run("profile", "-t", "osrt", "--strict", "--", "sleep", "0.2", user=NOBODY, **env)


@pytest.fixture
def host(box):
    """An sshd on loopback, known to ssh as `gpu`, whose sessions have a cache folder of their own."""
    need_root()
    os.makedirs("/run/sshd", exist_ok=True)
    folder, port = box.folder / "ssh", free_port()
    folder.mkdir()
    for key in ("host", "user"):
        box.call(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        f"PidFile none\nUsePAM yes\nSetEnv XDG_CACHE_HOME={folder}/cache\n"
    )
    (folder / "config").write_text(
        f"Host gpu\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nUserKnownHostsFile {folder}/known\n"
        f"StrictHostKeyChecking no\nLogLevel ERROR\nHost down\nHostName 127.0.0.1\nPort {free_port()}\n"
    )
    box.script("ssh", f'exec {need("ssh")} -F {folder}/config "$@"')
    with subprocess.Popen([need("sshd"), "-D", "-f", folder / "sshd_config"]) as server:
        wait_for_port(port)
        yield folder / "cache/nsysup/remote"
        server.terminate()


def test_target(box, host):
    box.run("link", binaries.tree(NEW))
    box.install_cupti("12.4.127")
    plain = box.call("nsys", "profile", "-t", "osrt", "-o", "plain", *SHOW, stdin=b"input", status=7)
    first = box.run("profile", "--target", "gpu", "-t", "osrt", "-o", "a 'b'", "--", *SHOW, stdin=b"input", status=7)
    assert first.stdout.partition("Generating")[0] == plain.stdout.partition("Generating")[0]
    assert AWKWARD[2] in first.stdout
    assert "Copying nsys" in first.stderr
    assert (box.cwd / "a 'b'.nsys-rep").read_bytes().startswith(b"NVIDIA Tegra Profiler Report 2023@4@4")
    show = 'ls "$NSYS_CUPTI_LIBRARY_PATH"; sleep 0.2'
    second = box.run("profile", "--target=gpu", "--strict", "--", show, NSYSUP_CUPTI_VERSION="12", status=1)
    assert "Copying nsys" not in second.stderr
    assert "libcupti.so.12.4" in second.stdout
    assert "no-cuda-data" in second.stderr
    assert sorted(os.listdir(host)) == ["cupti-12.4.127-x86_64", f"nsys-{NEW}-x86_64"]
    assert "Check that `ssh down` works" in box.fails("profile", "--target", "down", "--", "true")


def test_an_interrupt_still_brings_the_report_back(box, host):
    box.run("link", binaries.tree(NEW))
    with box.start("profile", "--target", "gpu", "-t", "osrt", "-o", "x", "--", "echo ready; sleep 200") as child:
        assert "ready\n" in iter(child.stdout.readline, "")
        child.send_signal(signal.SIGINT)
        assert f"Report: {box.cwd}/x.nsys-rep\n" in iter(child.stdout.readline, "")


@pytest.mark.parametrize("version", [OLD, "2026.1"])
def test_totals_equal_nsys_stats(box, version):
    """Kernel rows are put into a real export by each version, and that version's own nsys adds them up."""
    nsys = binaries.tree(OLD) / "bin/nsys" if version == OLD else binaries.newest_nsys()
    path = export_with_kernels(nsys, box.cwd, 5000, box.environ())
    report = "gpukernsum" if version == OLD else "cuda_gpu_kern_sum"
    lines = box.call(nsys, "stats", "-r", report, "-f", "csv", path).stdout.splitlines()
    rows = csv.DictReader(line for line in lines if line.count(",") > 7)
    expected = Counter()
    for row in rows:
        expected.update(
            {(row["Name"], "count"): int(row["Instances"]), (row["Name"], "total_ns"): int(row["Total Time (ns)"])}
        )
    kernels = box.json("analyze", path)["reports"][0]["kernels"]
    assert {(kernel["name"], key): kernel[key] for kernel in kernels for key in ("count", "total_ns")} == expected != {}
