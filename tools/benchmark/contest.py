"""Times each contestant on each workload, and checks its results.

The inputs are made and the libraries compile on all the cores. Only after that is anything timed, one row at a time.
"""

import shutil
import time
from argparse import Namespace
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark import executables
from benchmark.outcome import Failure, Outcome, sample, summary
from benchmark.record import KERNEL_PEERS, LIBRARY_PEERS, Entry, Report, Row
from benchmark.team import Team
from benchmark.worker import Job, Worker
from workload import SIZE_NAMES, Arrays, Workload, worst_error

COPY = Path(__file__).with_name("copy")
HALIDE_WORKLOADS = {file.stem.replace("_", "-") for file in Path(__file__).with_name("pipelines").glob("[a-z]*.py")}
# With less of the budget left than this many seconds, no row begins.
LEAST_TIME = 2
# The cores for each of a library's workers, in the order in which the libraries compile. XLA chooses among kernels by
# timing them briefly, so it goes first: PyTorch is then still loading, and its first runs cannot disturb that choice.
CORES_PER_WORKER = {"jax": 3, "torch": 2, "halide": 1} | dict.fromkeys(KERNEL_PEERS, 16)


def library_of(peer: str) -> str:
    return peer.split("-")[0]


def job(peer: str, workload: Workload, data: Path) -> Job:
    return Job(peer, workload.folder, workload.size, data)


def length(workload: Workload) -> int:
    """A longer graph tends to take its peers longer to compile."""
    return sum(file.stat().st_size for file in workload.folder.glob("*.toml"))


class Contest:
    def __init__(self, options: Namespace) -> None:
        self.options, self.began = options, time.monotonic()
        self.deadline = self.began + options.budget
        self.report = Report(options.device)
        self.peers: list[str] = [peer for peer in options.peers if self.suits_device(peer)]
        self.teams: dict[str, Team] = {}

    def limit(self) -> float:
        return float(max(0, min(self.options.limit, self.deadline - time.monotonic())))

    def announce(self, news: str) -> None:
        print(f"{news} after {time.monotonic() - self.began:.0f} s", flush=True)

    def suits_device(self, peer: str) -> bool:
        if peer in (*LIBRARY_PEERS, *KERNEL_PEERS):
            return self.options.device in ("cpu", "cuda")
        if peer in ("wgpu", "rayon") and not self.options.plain:
            return False
        device: str = self.options.device
        if peer in ("halide", "rayon"):
            return device == "cpu"
        return {"vulkan": device == "cuda", "wgpu": device != "cpu"}.get(peer, True)

    def contestants(self, workload: Workload) -> list[str]:
        takes_part = {
            "torch-fused": hasattr(workload.reference, "torch_fused"),
            "jax-unroll": hasattr(workload.reference, "step"),
            **dict.fromkeys(KERNEL_PEERS, (workload.folder / "kernels.py").is_file()),
            "halide": workload.name in HALIDE_WORKLOADS,
            "wgpu": workload.name in executables.PLAIN_WORKLOADS,
            "rayon": workload.name in executables.PLAIN_WORKLOADS,
        }
        is_copy = workload.name == COPY.name
        peers = [peer for peer in self.peers if takes_part.get(peer, not is_copy)]
        libraries = [peer for peer in peers if peer in LIBRARY_PEERS]
        return [*libraries, "kernweld", *peers[len(libraries) :]]

    def start_libraries(self, stack: ExitStack) -> None:
        cache = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        options = self.options
        for name, cores in CORES_PER_WORKER.items():
            if name in map(library_of, self.peers):
                count = max(1, min(options.jobs // cores, len(options.workloads)))
                workers = [Worker(name, options.device, self.peers, cache) for _ in range(count)]
                self.teams[name] = Team(name, workers, self.limit)
                stack.callback(self.teams[name].stop)

    def survey(self) -> None:
        """Notes the hardware."""
        device = self.options.device
        try:
            devices = executables.devices(self.options.kernweld, self.limit())
        except Failure as failure:
            raise ValueError(f"`kernweld devices` failed: {failure}") from None
        if device not in devices:
            raise ValueError(f"there is no device `{device}`; `kernweld devices` says why")
        self.report.setting["device"] = devices[device]["name"]
        if device == "cuda" and ("vulkan" not in devices or devices["vulkan"]["software"]):
            print("Vulkan has no GPU here, so `vulkan` and `wgpu` are left out")
            self.peers = [peer for peer in self.peers if peer not in ("vulkan", "wgpu")]

    def compile(self, entrants: dict[Workload, Path]) -> None:
        for name, team in self.teams.items():
            if description := team.describe():
                self.report.setting[name] = description
                batches = [
                    [job(peer, workload, data) for peer in self.contestants(workload) if library_of(peer) == name]
                    for workload, data in sorted(entrants.items(), key=lambda pair: -length(pair[0]))
                ]
                team.compile(batches)
                self.announce(f"{description} has compiled")

    def measure(self, contestant: str, workload: Workload, data: Path) -> Outcome:
        options = self.options
        if team := self.teams.get(library_of(contestant)):
            return team.measure(job(contestant, workload, data), options.seconds)
        if contestant in ("wgpu", "rayon"):
            return executables.plain([options.plain, contestant], workload, data, options.seconds, self.limit())
        command = [options.kernweld, "run", f"--device={'vulkan' if contestant == 'vulkan' else options.device}"]
        command += ["--no-optimize"] if contestant == "no-optimize" else []
        return executables.kernweld(command, workload, data, options.seconds, self.limit())

    def hold(self, workload: Workload, data: Path, prepared: Future[Arrays]) -> None:
        floor_bytes, _ = workload.reference.floor(workload.sizes)
        entry = Entry(workload.name, workload.size, floor_bytes)
        self.report.entries.append(entry)
        judge, expected = "float64", Arrays()
        for contestant in self.contestants(workload):
            row = Row(contestant, "skipped", note="the budget is spent")
            try:
                if self.deadline - time.monotonic() >= LEAST_TIME:
                    expected = expected or prepared.result()
                    outcome = self.measure(contestant, workload, data)
                    row = Row(contestant, "ok", outcome.timing, "the others are compared with it")
                    if expected:
                        error, _ = worst_error(outcome.samples, expected)
                        row.note = f"{error:.1e} from {judge}"
                        # Two contestants both round.
                        if error > workload.tolerance * (1 if judge == "float64" else 2):
                            row.status = "MISMATCH"
                    else:
                        judge, expected = contestant, outcome.samples
            except Exception as problem:  # noqa: BLE001 - whatever it is, it costs one row
                row = Row(contestant, "FAILED", note=summary(problem))
            entry.rows.append(row)
            show(entry, row)
            if self.options.json:
                self.report.save(self.options.json)


def prepare(workload: Workload, data: Path) -> Arrays:
    """Writes the inputs. It returns a sample of the float64 results, at the one size where those are quick."""
    data.mkdir()
    workload.save_inputs(data)
    return sample(workload.expected(data)) if workload.size == "small" else {}


def show(entry: Entry, row: Row) -> None:
    text = f"{entry.name:<15} {entry.size:<6}{row.contestant:<14}"
    if timing := row.timing:
        text += f"{timing.median_ms:>10.4f} ms{timing.runs:>7} runs{entry.bandwidth(timing):>8.0f} GB/s"
        text += f"{timing.compile_ms / 1e3:>7.2f} s to compile" if timing.compile_ms else " " * 20
    print(f"{text}  {row.status}: {row.note}", flush=True)


def run(options: Namespace) -> Report:
    contest = Contest(options)
    largest = max((workload.size for workload in options.workloads), key=SIZE_NAMES.index)
    workloads: list[Workload] = [Workload(COPY, largest), *options.workloads]
    with ExitStack() as stack:
        contest.start_libraries(stack)
        root = Path(stack.enter_context(TemporaryDirectory(dir=options.data)))
        folders = {workload: root / str(number) for number, workload in enumerate(workloads)}
        contest.survey()
        with ThreadPoolExecutor(options.jobs) as pool:
            prepared = {workload: pool.submit(prepare, workload, data) for workload, data in folders.items()}
        contest.announce("The inputs are made")
        contest.compile({workload: data for workload, data in folders.items() if not prepared[workload].exception()})
        print(", ".join(contest.report.setting.values()), flush=True)
        for workload, data in folders.items():
            contest.hold(workload, data, prepared[workload])
            shutil.rmtree(data)
        contest.announce("All are timed")
    return contest.report
