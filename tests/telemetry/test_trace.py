"""ckptctl trace."""

from harness import wait_until


def slices(trace, round_number):
    return [event for event in trace["traceEvents"]
            if event["ph"] == "X" and event["args"]["round"] == round_number]


def test_the_straggler_stands_out(cluster, launch):
    job = launch("straggler", hosts={"n1": 2, "n2": 2}, name='a "b"\n', options=[]).wait_running()
    empty = job.ckptctl("trace").check()
    assert "no round yet" in empty.stderr and slices(empty.json, 1) == []

    def busy_ranks():
        return sum(bool(rank["calls"]) for rank in job.status("--ranks")["rank_status"])

    wait_until(lambda: busy_ranks() == 3, "three ranks to wait for the fourth")
    job.trigger("--timeout=1s", outcome="timeout")
    (cluster.directory / "go").touch()
    job.trigger()
    trace = job.ckptctl("trace", node="n2").check().json

    names = {(event["name"], event["pid"], event["tid"]): event["args"]["name"]
             for event in trace["traceEvents"] if event["ph"] == "M"}
    assert names["process_name", 1, 0] == job.name
    tracks = [names["thread_name", 2, rank + 1] for rank in range(4)]
    assert tracks == ["rank 0 on n1", "rank 1 on n1", "rank 2 on n2", "rank 3 on n2"]

    heading, *work = slices(trace, 1)
    assert heading["name"] == "round 1 failed: rank 2 was slowest, in align"
    assert [(event["name"], event["tid"]) for event in work] == [("align", 3)]

    second, *work = slices(trace, 2)
    assert second["ts"] > heading["ts"] + heading["dur"]
    for rank in range(4):
        own = [event for event in work if event["tid"] == rank + 1]
        assert {"stop", "bookmark", "drain"} <= {event["name"] for event in own}
        times = [time for event in own for time in (event["ts"], event["ts"] + event["dur"])]
        times = [second["ts"], *times, second["ts"] + second["dur"]]
        assert all(later > earlier - 0.001 for earlier, later in zip(times, times[1:]))

    last = job.ckptctl("trace", "--rounds=1").check().json
    assert slices(last, 1) == [] and slices(last, 2) != []
    assert "from 1 to 16" in job.ckptctl("trace", "--rounds=17").check(2).stderr
