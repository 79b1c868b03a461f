"""What the same command line does with what it finds in the snapshot directory."""

import ctypes
import os
import shutil
import struct

import pytest

from .run import ONE_NODE, Run, describe_files, flip_byte, flip_last_ranks_entry, quickly_on

CHURN = ["restart-churn", 4]


def saved_run(cluster, mpi, snapshots, command=CHURN, **options):
    """A run that has been saved so many times, and has then been killed."""
    run = Run(cluster, mpi, command, options=["--keep", 9], **options).start()
    for _ in range(snapshots):
        run.check().save()
    run.check().crash()
    return run


def verdicts(run):
    result = run.cluster.ckptctl("verify", "--json", run.directory)
    found = {snapshot["id"]: snapshot["ok"] for snapshot in result.json["snapshots"]}
    result.check(0 if all(found.values()) else 1)
    return found


def test_a_job_starts_stops_continues_and_finishes(cluster, mpi, tmp_path):
    run = Run(cluster, mpi, CHURN, directory=tmp_path / "new folder" / "naïve $HOME").start()
    assert [run.check().save() for _ in range(3)] == [1, 2, 3]
    report = run.job.trigger("--then-stop")
    assert run.job.wait().returncode == 75

    older, newer = run.snapshots()
    assert (older["id"], newer["id"], newer["kind"], newer["ranks"]) == (3, 4, "image", 2)
    assert newer["path"] == str(run.directory / "000004")
    assert newer["bytes"] == report["snapshot_bytes"] > 8 << 20
    assert {path.stat().st_mode & 0o777 for path in run.directory.glob("0*/*")} == {0o600}
    assert "restart-churn 4" in cluster.ckptctl("list", run.directory).check().stdout

    assert run.resume(4).job.status()["last_snapshot"] == 4
    run.finish()
    before = describe_files(tmp_path)
    again = run.launch().wait().check()
    assert again.stderr.count("already finished") == 1 and "--fresh" in again.stderr
    assert describe_files(tmp_path) == before

    run.order(0)
    run.start("--fresh")
    assert "continuing" not in run.job.stderr and run.snapshot_ids() == []
    assert run.save() == 5


@pytest.mark.mpis("openmpi")
def test_from_goes_back_and_a_relaunch_ignores_it(cluster, mpi):
    run = saved_run(cluster, mpi, 3, placements=ONE_NODE)
    run.assert_refused("has no snapshot 7", options=["--from", 7])
    run.resume(2, env={"CKPTD_RESTORE_BELOW": 3}).check().crash()
    run.resume(1, "--from", 1).check()
    assert run.save() == 4 and run.snapshot_ids() == [1, 4]
    run.crash()
    run.resume(4, "--from", 1, env={"SLURM_RESTART_COUNT": 1}).crash()
    run.resume(4, "--fresh", env={"CKPTD_RELAUNCH": 1}).finish()


@quickly_on("mpich")
def test_all_ranks_fall_back_past_damage(cluster, mpi):
    run = saved_run(cluster, mpi, 5, ranks=3)
    flip_byte(run.file(5, rank=2))
    os.truncate(run.file(4, rank=0), 100000)
    run.file(3, rank=1).unlink()
    flip_byte(run.file(2))
    assert verdicts(run) == {1: True, 2: False, 3: False, 4: False, 5: False}

    run.resume(1).check()
    for snapshot, culprit in ((5, run.file(5, 2)), (4, run.file(4, 0)), (3, run.file(3, 1)),
                              (2, run.file(2))):
        (warning,) = [line for line in run.job.stderr.splitlines()
                      if f"warning: passing over snapshot {snapshot}:" in line]
        assert str(culprit) in warning
    assert run.save() == 6 and verdicts(run) == {1: True, 6: True}
    run.finish()


@quickly_on("mpich")
def test_damage_that_only_one_rank_finds_in_a_manifest_counts_for_all(cluster, mpi):
    # No rank's program starts before every rank's wrapper has.
    meeting = cluster.directory / "meeting"
    meeting.mkdir()
    wrapper = (f'mkdir {meeting}/$$; until [ $(ls {meeting} | wc -l) = 3 ]; do sleep 0.01; done; '
               'exec "$@"')
    command = ["sh", "-c", wrapper, "sh", mpi.program("restart-churn"), 4]
    run = saved_run(cluster, mpi, 2, command, ranks=3)

    def clear_meeting():
        for mark in meeting.iterdir():
            mark.rmdir()

    for snapshot in (1, 2):
        flip_last_ranks_entry(run.file(snapshot))
    clear_meeting()
    result = run.launch().wait()
    assert result.returncode == 1 and "no good snapshot" in result.stderr, repr(result)
    clear_meeting()
    flip_last_ranks_entry(run.file(1))
    run.resume(1).check()
    assert run.job.stderr.count(f"passing over snapshot 2: {run.file(2)} is damaged") == 1
    run.finish()


@pytest.mark.mpis("openmpi")
def test_a_snapshot_whose_open_file_has_gone_stops_the_restart(cluster, mpi, tmp_path):
    run = Run(cluster, mpi, ["restart-holder", "draft"]).start()
    assert [run.save(), run.check().save()] == [1, 2]
    run.crash()
    (tmp_path / "draft").rename(tmp_path / "final")
    run.assert_refused(f"the program needs {tmp_path}/draft", f"--leave '{tmp_path}/draft'")
    run.resume(2, "--leave", "draft")
    assert (tmp_path / "final").read_text() == "text"


def set_format(manifest, number):
    content = bytearray(manifest.read_bytes()[:-8])
    struct.pack_into("<I", content, 8, number)
    hash_bytes = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    hash_bytes.restype = ctypes.c_uint64
    checksum = hash_bytes(bytes(content), ctypes.c_size_t(len(content)))
    manifest.write_bytes(content + struct.pack("<Q", checksum))


@quickly_on("mpich")
def test_a_restart_that_cannot_be_right_is_refused(cluster, mpi, tmp_path):
    run = saved_run(cluster, mpi, 2, placements=ONE_NODE)
    run.assert_refused("of 2 ranks, and this job has 3", ranks=3)
    run.assert_refused("another command", "restart-churn 4", command=["restart-churn", 5])
    (tmp_path / "elsewhere").mkdir()
    run.assert_refused("another directory", cwd=tmp_path / "elsewhere")

    def refused_after(change, path, *causes):
        content = path.read_bytes()
        change(path)
        run.assert_refused(path.name, *causes)
        path.write_bytes(content)

    refused_after(lambda path: set_format(path, 4), run.file(2), "newer format 4")
    refused_after(lambda path: path.write_text("7" * path.stat().st_size), tmp_path / "log.1",
                  "has changed")
    refused_after(lambda path: path.write_text(""), tmp_path / "log.0", "has shrunk")

    run.directory.chmod(0o770)
    run.assert_refused("other users can write")
    run.directory.chmod(0o700)

    for snapshot in (1, 2):
        flip_byte(run.file(snapshot, rank=snapshot - 1))
    run.assert_refused("no good snapshot")
    flip_byte(run.file(2, rank=1))
    run.resume(2).finish()


@quickly_on("openmpi")
def test_a_directory_in_use_is_refused(cluster, mpi):
    run = Run(cluster, mpi, CHURN).start().check()
    run.save()
    run.job.trigger("--quiesce-only", "--hold")
    # Held ranks do not write, though one may still be on its way to the gate.
    before = describe_files(run.directory)
    rivals = [run.launch(), run.launch("--fresh")]
    for result in (rival.wait() for rival in rivals):
        assert result.returncode != 0 and "in use by a running job" in result.stderr
    assert describe_files(run.directory) == before
    run.job.resume()
    run.finish()


@pytest.mark.mpis("openmpi")
def test_a_snapshot_does_not_need_the_library_that_took_it(cluster, mpi, build, tmp_path):
    layer = tmp_path / f"libckptclient-{mpi.name}.so"
    shutil.copy(build.lib_dir / layer.name, layer)
    command = ["env", f"LD_PRELOAD={layer}", mpi.program("restart-churn"), 1]
    run = Run(cluster, mpi, command, options=["--mpi", mpi.name]).start()
    snapshot = run.check().save()
    run.crash()
    layer.write_text("another release")
    run.resume(snapshot).check().cycle().finish()


@pytest.mark.mpis("openmpi")
def test_variables_alone_start_and_continue_a_job(cluster, mpi, build):
    run = Run(cluster, mpi, CHURN, name="linked", bare=True, placements=ONE_NODE, launcher_options=[
        "env", f"LD_PRELOAD={build.lib_dir}/libckptclient-{mpi.name}.so", "CKPTD_DIR=snapshots",
        "CKPTD_NAME=linked", f"CKPTD_DAEMON_PROGRAM={build.ckptd}",
    ])
    run.start().check().cycle().finish()


@pytest.mark.mpis("openmpi")
@pytest.mark.parametrize("options", [["--incremental"], ["--compress"],
                                     ["--incremental", "--compress", "--sync"]])
def test_smaller_snapshots_restore(cluster, mpi, options):
    run = Run(cluster, mpi, ["restart-churn", 32, "still"], options=options).start().check()
    sizes = [run.job.trigger()["snapshot_bytes"] for _ in range(4)]
    assert run.snapshot_ids() == [3, 4]
    if "--incremental" in options:
        assert sizes[-1] < sizes[0] / 4
    run.crash()
    run.resume(4).check().cycle().finish()


@pytest.mark.mpis("openmpi")
def test_damage_to_a_shared_chunk_is_reported_for_both_snapshots(cluster, mpi):
    run = Run(cluster, mpi, ["restart-churn", 32, "still"], options=["--incremental"]).start()
    assert [run.check().save(), run.save()] == [1, 2]
    assert verdicts(run) == {1: True, 2: True}
    flip_byte(run.file(1, rank=1))
    assert verdicts(run) == {1: False, 2: False}


@pytest.mark.parametrize("words, complaint", [
    (["--keep", "0", "--dir", "d"], "--keep"),
    (["--from", "2"], "--from needs --dir"),
    (["--from", "2", "--fresh", "--dir", "d"], "contradict"),
])
def test_wrong_options_are_named(cluster, words, complaint):
    assert complaint in cluster.ckptctl("exec", *words, "--", "true").check(2).stderr


def test_list_and_verify_need_a_directory(cluster, tmp_path):
    assert cluster.ckptctl("list", "--json", tmp_path).check().json == {"snapshots": []}
    assert "no snapshots" in cluster.ckptctl("verify", tmp_path).check(1).stderr
    assert "cannot open nowhere" in cluster.ckptctl("list", "nowhere").check(1).stderr
