"""doctor on a healthy machine and on huge logs, and analyze against `nsys stats`. Needs GNU time.

python -m benchmarks.diagnose
"""

from benchmarks.harness import Argv, Bench, bench, row
from tests.support import binaries
from tests.support.real_exports import export_with_kernels

LOG_SIZE = 10**9
KERNELS = 5_000_000


def healthy(machine: Bench) -> None:
    machine.environ["LD_LIBRARY_PATH"] = str(binaries.libcuda("550"))
    machine.run([machine.nsysup, "link", binaries.newest_nsys()])
    sides: dict[str, Argv] = {"click": [machine.python, "-c", "import click"], "doctor": [machine.nsysup, "doctor"]}
    costs = machine.in_turn(sides, 20)
    ratio = costs["doctor"].seconds / costs["click"].seconds
    row("`doctor`, healthy machine", f"{costs['doctor'].seconds:.2f} s, {ratio:.1f}x `import click`", "")


def log(machine: Bench, label: str, ending: str) -> None:
    """Every line differs, by its time, step and loss, and has words that signatures look for. The fault is last."""
    path = machine.folder / "job.log"
    with path.open("w") as file:
        step = 0
        while file.tell() < LOG_SIZE:
            step += 1
            line = f"2026-01-05 10:{step // 60 % 60:02}:{step % 60:02} | INFO | step {step} "
            line += f"| perf/tflops 400 | failed 0 | /runs/nsys/best not found | loss: {9 / step:.6f}"
            file.write("".join(f"[rank{rank}]: {line} | tokens/s: {step * rank % 9973}{ending}" for rank in range(512)))
        file.write("Unknown driver API function index: 673")
    check = f'! "{machine.nsysup}" doctor --log-only job.log >found && grep -q cuModuleGetLoadingMode found'
    cost = machine.in_turn({"doctor": ["sh", "-c", check]}, 3, memory=True)["doctor"]
    row(f"`doctor`, {label}", f"{LOG_SIZE / 1e6 / cost.seconds:.0f} MB/s", f"{cost.megabytes:.0f} MB")
    path.unlink()


def analyze(machine: Bench) -> None:
    nsys = binaries.newest_nsys()
    path = export_with_kernels(nsys, machine.folder, KERNELS, machine.environ)
    sides: dict[str, Argv] = {
        "ours": [machine.nsysup, "analyze", path],
        "stats": [nsys, "stats", "-r", "cuda_gpu_kern_sum", path],
    }
    ours, theirs = machine.in_turn(sides, 3, memory=True).values()
    result = f"{ours.seconds:.1f} s, {theirs.seconds / ours.seconds:.1f}x faster than `nsys stats`"
    row("`analyze`, 5 million kernels", result, f"{ours.megabytes:.0f} MB")


def main() -> None:
    with bench() as machine:
        row("What", "Result", "Peak memory")
        healthy(machine)
        log(machine, "1 GB log", "\n")
        log(machine, "1 GB log on one line", " ")
        analyze(machine)


if __name__ == "__main__":
    main()
