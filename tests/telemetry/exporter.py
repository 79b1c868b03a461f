"""ckpt-exporter on the fake cluster, and what the tests know of its output."""

import json
import re
import signal
from collections import Counter

from harness import wait_until

PORT = 9788
DELIVERED = "ckptd_exporter_delivered_records_total"
DROPPED = "ckptd_exporter_dropped_records_total"
PENDING = "ckptd_exporter_pending_records"
SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')

# Each must come out as the text that it is.
ODD_NAMES = [
    'say "hi", twice',
    "two\nlines\r",
    "=1+1",
    "@SUM(A1)",
    "back\\slash\\",
    "%s%n'",
    "größe 時間 🙂",
    '"' * 512,
]
# These differ only past the point where they are cut.
LONG_NAMES = ['"é' * 3333 + "1", '"é' * 3333 + "2"]
ODD_JOB_NAME = '=cmd|"a,b"\nc\\' + '"' * 9987


def program(build, mpi, name="annotated"):
    return build.directory / "tests" / "telemetry" / "programs" / f"{name}.{mpi.name}"


def read_lines(path):
    """Only those that are whole."""
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def read_records(path):
    return [json.loads(line) for line in read_lines(path)]


def of_stream(records, stream):
    return [record for record in records if record["stream"] == f"ckptd_{stream}"]


def sums(records, key="calls", rank=0):
    """Adds up one rank's intervals, by kind and name."""
    totals = Counter()
    for record in of_stream(records, "profile"):
        if record["rank"] == rank:
            totals[record["kind"], record["name"]] += record[key]
    return dict(totals)


def kernel_counts(steps):
    """What each rank of programs/kernels.cc does."""
    return {
        ("kokkos_for", "fill"): 2 * steps,
        ("kokkos_reduce", "sum"): steps,
        ("kokkos_scan", "prefix"): 1,
        ("kokkos_region", "solve"): 1,
        ("kokkos_region", "step"): steps,
        ("mpi", "MPI_Sendrecv_replace"): steps,
        ("mpi", "MPI_Allreduce"): steps,
        **{("mpi", f"MPI_{name}"): 1 for name in ("Init", "Comm_rank", "Comm_size", "Finalize")},
    }


def unescape(value):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], value)


def parse_labels(text):
    return {key: unescape(value) for key, value in LABEL.findall(text)}


class Exporter:
    def __init__(self, cluster, *arguments, node="n1", private=False):
        """Unless jobs are to start `private` daemons, it first has the node's own to hear."""
        if not private and not cluster.pids_named("ckptd", node):
            cluster.start_daemon(node)
        self.cluster = cluster
        self.node = node
        self.file = cluster.directory / f"{node}.jsonl"
        sink = [] if "--json-lines" in arguments else ["--json-lines", self.file]
        command = [cluster.build.ckptd.with_name("ckpt-exporter"), *sink, *arguments]
        self.process = cluster.spawn(command, node=node)
        self.process.wait_for_output(f"serving http://127.0.0.1:{PORT}/metrics")
        if not private:
            self.process.wait_for_output("subscribed to the daemon")
        (self.pid,) = cluster.pids_named("ckpt-exporter", node)

    def get(self, path="/metrics"):
        """The status and the body."""
        request = r'printf "GET $0 HTTP/1.0\r\n\r\n"'
        script = f"exec 3<>/dev/tcp/127.0.0.1/{PORT}; {request} >&3; cat <&3"
        answer = self.cluster.run(["bash", "-c", script, path], node=self.node).check().stdout
        head, _, body = answer.partition("\r\n\r\n")
        return int(head.split()[1]), body

    def samples(self, name):
        """A list of labels and values."""
        matches = map(SAMPLE.fullmatch, self.get()[1].split("\n"))
        return [(parse_labels(match[2] or ""), float(match[3]))
                for match in matches if match and match[1] == name]

    def value(self, metric, **labels):
        """The sum of the samples that have these labels."""
        return sum(value for own, value in self.samples(metric) if labels.items() <= own.items())

    def wait_for_value(self, wanted, metric, **labels):
        wait_until(lambda: self.value(metric, **labels) == wanted, f"{metric} {labels} = {wanted}",
                   interval=0.05)

    def check_with_promtool(self):
        page = self.cluster.directory / "page.txt"
        page.write_bytes(self.get()[1].encode(errors="surrogateescape"))
        with page.open() as source:
            self.cluster.run(["promtool", "check", "metrics"], stdin=source).check()

    @property
    def records(self):
        return read_records(self.file)

    def wait_for_event(self, kind, count=1):
        """Returns all records so far."""

        def kinds():
            return [record["kind"] for record in of_stream(self.records, "events")]

        wait_until(lambda: kinds().count(kind) >= count, f"the event {kind}")
        return self.records

    def peak_memory_bytes(self):
        status = (self.cluster.proc / str(self.pid) / "status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def send_signal(self, number):
        self.cluster.send_signal([self.pid], number)

    def stop(self):
        """Returns its messages."""
        self.send_signal(signal.SIGTERM)
        return self.process.wait().check().stderr
