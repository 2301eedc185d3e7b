"""profile around a stand-in nsys. tests/real/test_profile.py has the real one, sudo and ssh."""

import os
import pty
import signal
import subprocess

import pytest

from nsysup.profile.job import Job, split_command
from tests.support.exports import TOO_OLD, write_export
from tests.support.sandbox import A

NSYS = f"""#!/bin/sh
case $1 in
--version) echo "NVIDIA Nsight Systems version {A}"; exit ;;
export) for word; do case $word in --output=*) cp "$EXPORT" "${{word#*=}}" ;; esac; done; exit ;;
esac
printf '%s\\n' "$@" >arguments
shift
while :; do case $1 in --output=*) out=${{1#*=}}; shift ;; -?) shift 2 ;; -*) shift ;; *) break ;; esac; done
[ -z "$EXEC" ] || exec "$@"
"$@"; status=$?
[ -z "$NO_REPORT" ] || exit $status
printf 'NVIDIA Tegra Profiler Report 2031@1@1@10.\\nU3w[END]' >"$out.nsys-rep"
printf 'Generated:\\n\\t%s\\n' "$PWD/$out.nsys-rep"
exit $status
""".encode()


@pytest.fixture
def box(box):
    box.run("install", box.publish(A, **{"target-linux-x64/nsys": NSYS}))
    box.env |= {"EXPORT": write_export(box.folder / "good", [(0, 1, 2, "k")]), "PATH": f"{box.bin}:/usr/bin:/bin"}
    return box


def test_options_input_output_and_status_pass_through(box):
    words = [
        "-t",
        "cuda",
        "--strict",
        "--output=a b",
        "-ycudnn",
        "--",
        "sh",
        "-c",
        'cat; echo "$0" >&2; exit 7',
        "--sudo",
    ]
    done = box.run("profile", *words, stdin=b"in\n", status=7)
    assert (box.cwd / "arguments").read_text().splitlines() == ["profile", *words[:2], *words[3:5], *words[6:]]
    assert done.stdout == f"in\nGenerated:\n\t{box.cwd}/a b.nsys-rep\n"
    assert done.stderr == f"--sudo\nReport: {box.cwd}/a b.nsys-rep\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["python train.py --name 'a b'"], ["python", "train.py", "--name", "a b"]),
        (["A=1 python x.py"], ["/bin/sh", "-c", "A=1 python x.py"]),
        (["python x.py | tee log"], ["/bin/sh", "-c", "python x.py | tee log"]),
        (["echo", "a | b"], ["echo", "a | b"]),
    ],
)
def test_one_quoted_command(words, expected):
    assert split_command(words) == expected


@pytest.mark.parametrize("options", [["-o", "x"], ["-ox"], ["--output", "x"], ["--out=x"]])
def test_an_option_in_each_spelling(options):
    job = Job(["--trace", "nvtx", *options, "--trace-fork-before-exec=true"], ["app"])
    assert job.option("output") == "x"
    assert not job.traces_cuda
    assert job.with_output("y").options == ["--trace", "nvtx", "--trace-fork-before-exec=true", "--output=y"]


def test_no_dashes(box):
    assert box.run("profile", "--output=x", "echo 'a  b'").stdout.startswith("a  b\n")
    box.run("profile", "--output=y", status=2)


def test_a_run_that_is_bound_to_fail_does_not_start(box):
    box.script("nvidia-smi", "echo Tesla V100, 570.1, 7.0")
    assert "error [gpu-unsupported]" in box.fails("profile", "--", "true")
    assert "cannot find the program" in box.fails("profile", "-t", "osrt", "--", "nothing", status=127)
    assert "cannot write a report in" in box.fails("profile", "-o", "gone/x", "--", "true")
    assert not (box.cwd / "arguments").exists()
    box.run("profile", "--no-checks", "--output=x", "--", "true")
    assert "x.nsys-rep exists" in box.fails("profile", "--output=x", "--", "true")


def test_an_empty_report_is_explained(box):
    empty = {"EXPORT": write_export(box.folder / "empty", warnings=[TOO_OLD])}
    said = box.run("profile", "--", "true", **empty).stderr
    assert "error [nsys-too-old]" in said
    assert "error [no-cuda-data]" in said
    box.run("profile", "--strict", "--", "true", status=1, **empty)
    assert "error" not in box.run("profile", "--strict", "-t", "osrt", "--", "true", **empty).stderr


def test_a_failure_is_explained_from_the_output(box):
    said = box.run(
        "profile", "--", "sh", "-c", "seq 200000; echo Failed to probe the process; exit 3", NO_REPORT=1, status=3
    )
    assert "error [ld-preload]" in said.stderr
    assert "line 200001" in said.stderr
    assert "error [no-report]" in box.run("profile", "--", "true", NO_REPORT=1).stderr


@pytest.mark.parametrize("options", [[], ["--output=run"]])
def test_ranks_do_not_collide(box, options):
    ranks = [box.start("profile", *options, "--", "true", SLURM_PROCID=rank, SLURM_NTASKS=4) for rank in range(4)]
    assert all("Report: " in child.communicate()[0] for child in ranks)
    assert sorted(path.stem[-6:] for path in box.cwd.glob("*.nsys-rep")) == [f"-rank{rank}" for rank in range(4)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
def test_signals_reach_nsys(box, number):
    script = f"trap 'echo caught; exit 5' {number.name[3:]}; echo ready; while :; do sleep 0.05; done"
    with box.start("profile", "--", "sh", "-c", script, EXEC=1) as child:
        assert child.stdout.readline() == "ready\n"
        child.send_signal(number)
        assert child.stdout.readline() == "caught\n"
        child.stdout.read()
    assert child.returncode == 5


def test_a_terminal_stays_a_terminal_and_ctrl_c_arrives_once(box):
    ours, theirs = pty.openpty()
    script = "trap 'echo caught >>count' INT; [ -t 0 ] && [ -t 1 ] && echo ready; sleep 9; sleep 0.5; exit 4"
    argv = ["setsid", "--ctty", box.program, "profile", "--", "sh", "-c", script]
    with subprocess.Popen(
        argv, stdin=theirs, stdout=theirs, stderr=theirs, env=box.environ(EXEC=1), cwd=box.cwd
    ) as child:
        assert os.read(ours, 5) == b"ready"
        os.write(ours, b"\x03")
    os.close(ours)
    os.close(theirs)
    assert child.returncode == 4
    assert (box.cwd / "count").read_text() == "caught\n"


def test_a_daemon_that_holds_the_output_is_not_waited_for(box):
    box.run(
        "profile", "--", "sh", "-c", "(while [ ! -e go ]; do sleep 0.1; done; echo late; touch lived) &", timeout=60
    )
    (box.cwd / "go").touch()
    box.call("sh", "-c", "until [ -e lived ]; do sleep 0.1; done", timeout=60)


def test_nested_launchers_ranks_and_a_program_that_failed(box):
    ranks = {"RANK": 0, "OMPI_COMM_WORLD_RANK": 1, "WORLD_SIZE": 2}
    empty = write_export(box.folder / "empty", warnings=[TOO_OLD])
    said = box.run("profile", "--output=x", "--", "sh", "-c", "exit 2", status=2, EXPORT=empty, **ranks).stderr
    assert "x-rank0-1.nsys-rep" in said
    assert "the program failed, with status 2" in said
    assert "unset NSYSUP_VERSION" not in said
