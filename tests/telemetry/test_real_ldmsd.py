"""Against each real LDMS in LDMS_PREFIX, a list of installations that colons separate."""

import csv
import json
import os
import signal
from pathlib import Path

import pytest

from harness import wait_until

from .exporter import LONG_NAMES, ODD_JOB_NAME, ODD_NAMES, Exporter, kernel_counts, sums

PORT = 10444
STREAMS = "ckptd_events,ckptd_rounds,ckptd_profile"

pytestmark = pytest.mark.parametrize("prefix", os.environ["LDMS_PREFIX"].split(":"))


class Ldmsd:
    def __init__(self, cluster, prefix):
        self.cluster = cluster
        self.prefix = Path(prefix)
        (self.library,) = self.prefix.glob("lib*/libldmsd_stream.so.0")
        self.options = ["--ldms", f"127.0.0.1:{PORT}", "--ldms-library", self.library]
        self.is_4_5 = b"ldms_xprt_rail_new" in self.library.with_name("libldms.so").read_bytes()
        self.starts = 0

    def start(self, auth=("none",), enables_streams=True):
        self.starts += 1
        lines = ["stream_enable"] if enables_streams and self.is_4_5 else []
        if enables_streams:
            lines += [
                "load name=stream_csv_store",
                f"config name=stream_csv_store path={self.cluster.directory}/csv "
                f"container=run{self.starts} stream={STREAMS} buffer=0",
            ]
        configuration = self.cluster.directory / "ldmsd.conf"
        configuration.write_text("".join(f"{line}\n" for line in lines))
        foreground = [] if self.is_4_5 else ["-F"]
        command = [self.prefix / "sbin/ldmsd", *foreground, "-x", f"sock:{PORT}:127.0.0.1",
                   "-a", *auth, "-c", configuration]
        plugins = self.library.with_name("ovis-ldms")
        self.process = self.cluster.spawn(command, env={"LDMSD_PLUGIN_LIBPATH": plugins})

    def kill(self):
        self.cluster.kill(self.process)

    @property
    def rows(self):
        """As records again. The store leaves a text's JSON escapes as they came."""
        records = []
        for path in (self.cluster.directory / "csv").glob("*/*"):
            heading, *lines = path.read_text().split("\n")[:-1] or [""]
            for cells in csv.reader(lines, strict=True):
                assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
                record = dict(zip(heading.removeprefix("#").split(","), cells, strict=True))
                records.append({key: json.loads(f'"{cell}"') for key, cell in record.items()})
        return sorted(records, key=lambda record: int(record["sequence"]))

    def wait_for(self, records):
        wait_until(lambda: len(self.rows) >= len(records), "the rows", interval=0.1)
        as_text = [{key: str(value) for key, value in record.items()} for record in records]
        assert self.rows == as_text


def test_records_become_rows_when_ldmsd_is_late_and_restarts(cluster, launch, prefix):
    ldmsd = Ldmsd(cluster, prefix)
    exporter = Exporter(cluster, *ldmsd.options)
    launch(50, of="kernels").finish()
    records = exporter.wait_for_event("finished")
    assert sums(records, rank=0) == sums(records, rank=1) == kernel_counts(50)
    ldmsd.start()
    ldmsd.wait_for(records)

    ldmsd.kill()
    launch(1, *ODD_NAMES, *LONG_NAMES, of="kernels", name=ODD_JOB_NAME).finish()
    ldmsd.start()
    job = launch("halves").wait_running()
    job.trigger()
    (cluster.directory / "go").touch()
    ldmsd.wait_for(exporter.wait_for_event("finished", 3))
    assert set(ODD_NAMES) < {row.get("name") for row in ldmsd.rows}
    assert ldmsd.process.running
    messages = exporter.stop()
    assert messages.count("check that ldmsd runs there") == 2
    assert "sink delivered" not in messages, "it has lost records"


def test_a_real_servers_failures_are_named(cluster, launch, prefix):
    ldmsd = Ldmsd(cluster, prefix)
    ldmsd.start(auth=("naive",))
    exporter = Exporter(cluster, *ldmsd.options)
    exporter.process.wait_for_output("rejected the authentication")
    ldmsd.kill()
    job = launch("halves").wait_running()
    if ldmsd.is_4_5:
        ldmsd.start(enables_streams=False)
        exporter.process.wait_for_output("streams turned off")
        ldmsd.kill()
    ldmsd.start()
    ldmsd.wait_for(exporter.wait_for_event("running"))

    servers = cluster.pids_of(ldmsd.process)
    cluster.send_signal(servers, signal.SIGSTOP)
    job.trigger()
    exporter.process.wait_for_output("has not answered")
    ldmsd.kill()
    ldmsd.start()
    (cluster.directory / "go").touch()
    ldmsd.wait_for(exporter.wait_for_event("finished"))
    exporter.stop()

    ldmsd.kill()
    ldmsd.start(auth=("naive",))
    exporter = Exporter(cluster, *ldmsd.options, "--ldms-auth=naive", "--ldms-auth-option=uid=0")
    exporter.process.wait_for_output("publishing to ldmsd")
    exporter.stop()
