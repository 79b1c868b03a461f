"""Each limit refuses quickly and by name, and a bad neighbour delays nobody."""

import os
import resource
import struct

import pytest

from harness import wait_until

from protocol import FakeJob, Message, framed, word


@pytest.mark.parametrize("changes, cause", [
    ({"name": "n" * 16385}, "a job name of 16385 bytes is past the limit of 16384"),
    ({"host": "h" * 256}, "a host name of 256 bytes"),
    ({"aliases": ["a"] * 17}, "17 aliases are past the limit of 16"),
    ({"ranks": 2**32 - 1}, "ranks_per_user"),
])
def test_a_job_past_a_limit_is_refused(daemon, changes, cause):
    client = daemon.connect()
    client.send(registration=FakeJob([daemon], joining=[]).registration(0, **changes))
    assert cause in client.expect_failure("past_limit")
    assert not daemon.jobs()


def test_a_job_that_has_ended_makes_room(make_daemon):
    daemon = make_daemon(jobs_per_user=1).start()
    first = FakeJob([daemon])
    client = daemon.connect()
    client.send(registration=first.registration(0, key=os.urandom(32)))
    assert "jobs_per_user" in client.expect_failure("past_limit")
    first.ranks[0].leave()
    first.wait("finished")
    second = FakeJob([daemon])
    assert [job.id for job in daemon.jobs()] == [second.id]


def test_a_connection_past_the_limit_is_told_why(make_daemon, build, run):
    daemon = make_daemon(connections_per_user=2).start()
    job = FakeJob([daemon] * 2)
    result = run(build.ckptctl, "status", env={"CKPTD_SOCKET": daemon.path})
    assert "limit of 2 connections (connections_per_user)" in result.check(1).stderr
    job.ranks[1].leave()
    wait_until(lambda: run(build.ckptctl, "status", env={"CKPTD_SOCKET": daemon.path}).returncode
               == 0, "room for a connection")


def test_a_rank_with_too_many_triggers_gets_a_result_for_each(daemon):
    rank = FakeJob([daemon] * 2, joining=[0]).ranks[0]
    for tag in range(17):
        rank.client.send(trigger={"tag": tag})
    result = rank.client.expect("round_result")
    assert result.tag == 16 and "limited to 16 requests" in result.error


def test_the_connection_that_queues_the_most_is_dropped(make_daemon):
    daemon = make_daemon(queued_bytes_per_user="1M").start()
    job = FakeJob([daemon] * 2)
    hoarder = FakeJob([daemon]).ranks[0].client
    hoarder.socket.sendall(struct.pack(">I", 8 << 20) + bytes((1 << 20) + 1))
    assert "queued_bytes_per_user" in hoarder.expect_rejection("past_limit")
    assert word(job.trigger(), "outcome") == "ok"


def test_a_tool_that_stops_reading_is_dropped_and_delays_nobody(daemon):
    job = FakeJob([daemon] * 2, name="n" * 16000)
    deaf = daemon.connect()
    deaf.socket.sendall(framed(Message(list_jobs={}).SerializeToString()) * 1000)
    assert word(job.trigger(), "outcome") == "ok"
    answers = 0
    while deaf.read_frame() is not None:
        answers += 1
    assert 0 < answers < 1000


def test_a_large_answer_waits_for_a_slow_reader(daemon):
    job = FakeJob([daemon] * 2)
    counts = list(range(300_000))
    job.ranks[1].status = {"sent": {"ranks": [0] * len(counts), "counts": counts}}
    slow = daemon.connect()
    slow.send(inspect={"job": job.id, "channels": True})
    assert word(job.trigger(), "outcome") == "ok"
    assert slow.expect("inspection").ranks[1].sent.counts == counts


def test_a_leave_is_read_even_if_the_rank_closes_with_orders_unread(daemon):
    job = FakeJob([daemon])
    rank = job.ranks.pop(0)
    daemon.connect().send(trigger={"job": job.id})
    daemon.await_state("checkpointing")
    rank.leave()
    assert word(job.wait("finished"), "state") == "finished"


def test_running_out_of_descriptors_is_survived(make_daemon):
    daemon = make_daemon().start(prefix=["prlimit", "--nofile=40"])
    job = FakeJob([daemon] * 2)
    tool = daemon.connect()
    before = daemon.descriptor_count()
    crowd = [daemon.open() for _ in range(60)]
    assert "run out of file descriptors" in crowd[-1].expect_rejection("past_limit")
    assert word(job.trigger(tool=tool), "outcome") == "ok"
    for client in crowd:
        client.close()
    wait_until(lambda: daemon.descriptor_count() == before, "the descriptors to be closed")
    assert word(job.trigger(), "outcome") == "ok"


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4500:
        pytest.skip(f"the limit of {hard} descriptors is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_hundred_jobs_and_4096_ranks_take_little_memory(many_descriptors, daemon, build,
                                                          record_property):
    jobs = [FakeJob([daemon] * 41, saves=True) for _ in range(100)]
    for job in jobs:
        assert job.trigger().snapshot_bytes == 41 * 100
    assert daemon.descriptor_count() > 4100
    record_property("peak_kb", daemon.read_status("VmHWM"))
    assert build.sanitized or daemon.read_status("VmHWM") < 64_000


def test_memory_and_descriptors_stay_flat_over_many_rounds(daemon, build, scale, record_property):
    job = FakeJob([daemon] * 2, saves=True)

    def run_rounds(count):
        for _ in range(count):
            tool = daemon.connect()
            assert job.trigger(tool=tool).snapshot == 7
            tool.close()
        wait_until(lambda: daemon.descriptor_count() == descriptors, "the tools to be closed")
        return daemon.read_status("VmRSS")

    descriptors = daemon.descriptor_count()
    # Past the point where the buffer of events is full.
    before_kb = run_rounds(600)
    after_kb = run_rounds(scale(600, 10_000))
    record_property("resident_kb", (before_kb, after_kb))
    assert build.sanitized or after_kb - before_kb < 128
