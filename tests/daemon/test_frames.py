"""Bad frames and other versions. Each gets its cause, and costs only the one connection."""

import pytest

from protocol import HELLO, FakeJob, Message, framed, word

# What the first release sends, byte for byte. Never change these: old ranks outlive upgrades.
FIRST_HELLO = bytes.fromhex("0a0b080110011a05302e312e30")
FIRST_REGISTRATION = bytes.fromhex("52310a20" + "11" * 32 + "180122036f6c642a026e3138015200")
FIRST_LEAVE = bytes.fromhex("6a00")

UNKNOWN_FIELD = bytes.fromhex("fa3f03616263")  # number 1023


@pytest.mark.parametrize("sent, cause", [
    (b"GET / HTTP/1.1\r\n\r\n", "past the limit of 1024"),
    (framed(b"\xff\xff\xff"), "not a ckptd message"),
    (framed(b""), "must open with a Hello"),
    (framed(Message(list_jobs={}).SerializeToString()), "must open with a Hello"),
])
def test_a_bad_first_frame_is_refused(daemon, sent, cause):
    job = FakeJob([daemon] * 2)
    client = daemon.open()
    client.socket.sendall(sent)
    assert cause in client.expect_rejection("bad_message")
    assert word(job.trigger(), "outcome") == "ok"


@pytest.mark.parametrize("sent, cause", [
    (b"\x00\x01\x00\x01", "past the limit of 65536"),
    (framed(b"\x52\x7f"), "not a ckptd message"),
    (framed(Message(report={"round": 1}).SerializeToString()), "is not a request"),
    (framed(FIRST_HELLO), "is not a request"),
])
def test_a_bad_later_frame_is_refused(daemon, sent, cause):
    client = daemon.connect()
    client.socket.sendall(sent)
    assert cause in client.expect_rejection("bad_message")


def test_a_frame_that_would_unpack_to_a_huge_size_is_refused(daemon):
    rank = FakeJob([daemon]).ranks[0]
    rank.client.send(inspection={"ranks": [{}] * 100_000})
    assert "not a ckptd message" in rank.client.expect_rejection("bad_message")


def test_frames_may_come_a_byte_at_a_time_or_together(daemon):
    slow = daemon.open()
    for byte in framed(FIRST_HELLO):
        slow.socket.sendall(bytes([byte]))
        assert not daemon.jobs()
    slow.expect("hello")
    slow.socket.sendall(framed(Message(list_jobs={}).SerializeToString()) * 3)
    for _ in range(3):
        slow.expect("job_list")


@pytest.mark.parametrize("changes, cause", [
    ({"key": b"short"}, "a job key has 32 bytes, not 5"),
    ({"rank": 2}, "a job of 2 ranks has no rank 2"),
    ({"ranks": 3}, "otherwise than its other ranks do"),
    ({"several_nodes": True, "coordinator": False}, "does not say where its coordinator is"),
    ({"rendezvous": {"port": 70000}}, "malformed"),
])
def test_a_registration_that_makes_no_sense_is_refused(daemon, changes, cause):
    job = FakeJob([daemon] * 2, joining=[0])
    client = daemon.connect()
    client.send(registration=job.registration(1, **changes))
    assert cause in client.expect_rejection("bad_message")
    job.join(1)
    assert word(job.trigger(), "outcome") == "ok"


def test_a_second_request_before_the_answer_is_refused(daemon):
    job = FakeJob([daemon])
    client = daemon.connect()
    client.send(wait={"job": job.id, "until": "JOB_STATE_FINISHED"})
    client.send(list_jobs={})
    assert "before the last one was answered" in client.expect_rejection("bad_message")


def test_an_unknown_job_is_named(daemon):
    client = daemon.connect()
    client.send(trigger={"job": "feed"})
    assert client.expect_failure("no_such_job") == "there is no job feed"


@pytest.mark.parametrize("newest, oldest", [(9, 8), (0, 0)])
def test_an_incompatible_peer_hears_both_versions(daemon, newest, oldest):
    release = daemon.connect().hello.release
    client = daemon.open()
    client.send(hello={"version": newest, "oldest_version": oldest, "release": "7.7"})
    text = client.expect_rejection("incompatible")
    assert f"ckptd 7.7, which speaks protocols {oldest} to {newest}" in text
    assert f"this is ckptd {release}" in text


def test_a_rank_of_the_first_release_is_served(daemon):
    client = daemon.open()
    client.socket.sendall(framed(FIRST_HELLO) + framed(FIRST_REGISTRATION))
    assert client.expect("hello").oldest_version == 1
    # Daemons of different releases must derive the same id, or their links would not meet.
    assert client.expect("registered").job == "5249caabe65d1445"
    assert daemon.await_state("running").name == "old"
    client.socket.sendall(framed(FIRST_LEAVE))
    daemon.await_state("finished")


def test_what_a_later_release_adds_does_no_harm(daemon):
    job = FakeJob([daemon])
    job.ranks[0].client.socket.sendall(framed(UNKNOWN_FIELD))
    tool = daemon.open()
    tool.ask("hello", hello={**HELLO, "version": 5})
    tool.socket.sendall(framed(UNKNOWN_FIELD))
    assert "does not know this request; upgrade it" in tool.expect_failure("failed")
    request = Message(trigger={"job": job.id}).SerializeToString()
    tool.socket.sendall(framed(request + UNKNOWN_FIELD))
    assert word(job.serve(tool, "round_result"), "outcome") == "ok"
