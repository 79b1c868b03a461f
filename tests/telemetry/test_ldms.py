"""The LDMS sink, against a double of each ABI."""

import pytest

from harness import wait_until

from .exporter import DELIVERED, PENDING, Exporter
from .ldms import Double

TROUBLES = {
    "stalled": ("has not answered for 5 s", "restart it"),
    "absent": ("nothing listens there", "check that ldmsd runs there with -x sock:10444"),
    "rejecting": ('rejected the authentication "none"', "--ldms-auth"),
    "disabled": ("streams turned off", "stream_enable"),
}


@pytest.mark.parametrize("release", ["4.4", "4.5"])
def test_each_failure_is_reported_once_and_loses_nothing(cluster, launch, release):
    server = Double(cluster, release, "stalled")
    exporter = Exporter(cluster, *server.options)
    job = launch("halves", ranks=1).wait_running()
    for state, (cause, _) in TROUBLES.items():
        server.become(state)
        job.trigger()
        exporter.process.wait_for_output(cause)
        assert exporter.value("ckptd_exporter_sink_up", sink="ldms") == 0
        if state == "absent":
            wait_until(lambda: len(server.attempt_times) >= 3, "a few attempts")
    times = server.attempt_times
    assert all(times[i + 1] - times[i] >= min(0.1 * 2**i, 10) for i in range(len(times) - 1))
    assert server.records == []
    server.become("working")
    exporter.wait_for_value(1, "ckptd_exporter_sink_up", sink="ldms")

    # What has had no reply when the server goes is sent to the next one.
    exporter.wait_for_value(0, PENDING, sink="ldms")
    server.become("stalled")
    (cluster.directory / "go").touch()
    job.finish()
    exporter.wait_for_event("finished")
    server.become("absent")
    exporter.process.wait_for_output("the connection was lost")
    server.become("working")
    exporter.wait_for_value(0, PENDING, sink="ldms")
    assert server.records == exporter.records
    assert exporter.value(DELIVERED, sink="ldms") == len(server.records)

    lines = exporter.stop().splitlines()
    assert f"LDMS {release}" in lines[-1]
    for cause, remedy in TROUBLES.values():
        found = [line for line in lines if cause in line]
        # On a slow machine, the second stall lasts long enough to be reported as well.
        assert len(found) == 1 or (len(found) == 2 and "answered" in cause)
        assert "localhost port 10444" in found[0] and remedy in found[0]


@pytest.mark.parametrize("release", ["4.4", "4.5"])
def test_authentication_gets_its_options(cluster, release):
    server = Double(cluster, release, "working")
    exporter = Exporter(cluster, *server.options, "--ldms-auth=ovis")
    exporter.process.wait_for_output('the transport "sock" or the authentication "ovis"')
    exporter.stop()
    exporter = Exporter(cluster, *server.options, "--ldms-auth=ovis",
                        "--ldms-auth-option=conf=/a=b")
    exporter.process.wait_for_output("publishing to ldmsd")
    exporter.stop()
