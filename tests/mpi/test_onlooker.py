"""A thread that may make only the calls that are safe at any thread level."""

from harness.process import wait_until
from rounds import DOOMED


def test_a_failed_rounds_drain_ends_before_the_program_runs_on(mpi, start):
    job, pauses = start(mpi, ["onlooker"], {"n1": 2})
    pauses.next(job)
    pauses.release()

    def a_round_failed_in_the_drain():
        job.trigger(*DOOMED, outcome="timeout")
        return "combining" in job.stdout

    def the_main_thread_is_held():
        assert job.running, repr(job.so_far())
        calls = job.status("--ranks")["rank_status"][0]["calls"]
        return "MPI_Iprobe" in [call["function"] for call in calls]

    wait_until(a_round_failed_in_the_drain, "a round to reach the drain")
    wait_until(the_main_thread_is_held, "rank 0's main thread to come to the gate")
    pauses.stop()
    job.finish()
