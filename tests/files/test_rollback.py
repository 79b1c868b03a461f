"""What a restart does to files, what it keeps, and when it stops."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.cluster import DISK
from harness.process import wait_until
from restart.run import ONE_NODE

from .ordered import Worker
from .trees import describe_tree

pytestmark = pytest.mark.mpis("openmpi")


@pytest.fixture
def worker(cluster, mpi):
    worker = Worker(cluster, mpi)
    for name in "log", "state", "input", "old":
        (worker.work / name).write_text(f"{name}\n")
    return worker


CHANGES = """
open("log", "a").write("more")
open("state", "w").write("newer")
open("naïve\\n*", "w").write("made")
os.rename("old", "moved")
"""


@pytest.mark.parametrize("directory", [None, Path(DISK, "snapshots")], ids=["linked", "copied"])
def test_diff_says_what_a_restart_then_does(cluster, worker, directory):
    if directory:
        worker.directory = worker.options[1] = directory
    before = describe_tree(worker.work)
    worker.start().save()
    worker.do(CHANGES).crash()
    changed = describe_tree(worker.work)
    assert worker.diff() == {"log": "truncate", "state": "rewrite", "naïve\n*": "remove",
                             "old": "recreate", "moved": "remove"}
    assert "naïve\\n*" in cluster.ckptctl("diff", worker.directory).check().stdout
    assert describe_tree(worker.work) == changed
    worker.resume(1)
    assert describe_tree(worker.work) == before and worker.diff() == {}
    assert "rolled back 5 files; " in worker.job.stderr


def test_nothing_is_destroyed(worker):
    worker.start().save()
    worker.do(CHANGES + "os.mkdir('made')").crash()
    (worker.work / "state").write_text("my edit")
    (worker.work / "input").write_text("my input")
    (worker.work / "made" / "plot").write_text("my plot")
    worker.resume(1)
    assert (worker.work / "input").read_text() == "my input"
    assert worker.kept() == {"log.from-4": "more", "state": "my edit", "naïve\n*": "made",
                             "plot": "my plot"}
    assert f"22 B that this displaced is kept in {worker.directory}/ckptd.cut/" in worker.job.stderr


def test_what_another_job_adds_to_an_open_log_stays(worker):
    worker.start().do("log = open('log', 'a')").save("--then-stop")
    worker.job.wait()
    with open(worker.work / "log", "a") as log:
        log.write("theirs\n")
    worker.resume(1).do("log.write('ours'); log.flush()")
    assert (worker.work / "log").read_text() == "log\ntheirs\nours"


def test_a_file_that_cannot_be_put_back_stops_the_restart_until_it_is_left(worker):
    worker.start().do("held = open('input', 'r+')").save()
    worker.do(CHANGES).crash()
    (worker.work / "log").write_text("edited, and longer")
    assert worker.diff(status=1)["log"] == "blocked" and "log" not in worker.diff("--leave=l*")
    worker.assert_refused(f"--leave '{worker.work}/log'")
    (worker.work / "input").write_text("INPUT\n")
    worker.assert_refused(f"--leave '{worker.work}/input'", options=["--leave", "./log"])
    worker.resume(1, "--leave", "log", "--leave", worker.work / "inp?t")
    assert (worker.work / "log").read_text() == "edited, and longer"
    assert (worker.work / "input").read_text() == "INPUT\n"
    assert (worker.work / "state").read_text() == "state\n"


def test_an_open_file_may_be_rewritten_and_renamed(worker):
    worker.start().do("held = open('state', 'r+', buffering=1)").save()
    worker.do("held.truncate(0); held.write('other\\n'); os.rename('state', 'final')").crash()
    worker.resume(1).do("assert held.read() == 'state\\n' and not os.path.exists('final')")


def test_a_directory_may_change_places_with_a_link_to_another(worker):
    for name in "first", "second":
        (worker.work / name).mkdir()
        (worker.work / name / "file").write_text(name)
    (worker.work / "link").symlink_to("second")
    before = describe_tree(worker.work)
    worker.start().save()
    worker.do("""
import ctypes
AT_FDCWD, RENAME_EXCHANGE = -100, 2
assert ctypes.CDLL(None).renameat2(AT_FDCWD, b"first", AT_FDCWD, b"link", RENAME_EXCHANGE) == 0
""").crash()
    worker.resume(1)
    assert describe_tree(worker.work) == before


@pytest.mark.parametrize("directory", [None, Path(DISK, "snapshots")], ids=["linked", "copied"])
def test_files_of_every_kind_get_their_hard_links_back(worker, directory):
    if directory:
        worker.directory = worker.options[1] = directory
    kinds = {"file": lambda path: path.write_text(path.name), "fifo": os.mkfifo,
             "symlink": lambda path: path.symlink_to("nowhere")}
    for kind, make in kinds.items():
        folder = worker.work / kind
        folder.mkdir()
        for name in "a", "c", "d":
            make(folder / name)
        os.link(folder / "a", folder / "b", follow_symlinks=False)
        os.link(folder / "d", worker.work / f"{kind}-d", follow_symlinks=False)
    before = describe_tree(worker.work)
    worker.start().save()
    for change in ("os.remove('b'); os.path.isfile('a') and open('a', 'a').write('more')",
                   "os.remove('a'); os.rename('b', 'e')",
                   "os.rename('c', 'b')",
                   "os.remove('d'); os.link('c', 'd', follow_symlinks=False)"):
        worker.do(f"for kind in {list(kinds)}: os.chdir(kind); {change}; os.chdir('..')").crash()
        worker.resume(1)
        assert describe_tree(worker.work) == before and worker.diff() == {}, change
        assert "as a copy" not in worker.job.stderr


def test_a_hard_link_that_cannot_be_found_is_named(cluster, worker):
    worker.directory = worker.options[1] = Path(DISK, "snapshots")
    os.link(worker.work / "input", cluster.directory / "far")
    worker.start().save()
    worker.do("os.remove('input')").crash()
    worker.resume(1)
    assert (worker.work / "input").read_text() == "input\n"
    assert f"{worker.work}/input is back as a copy" in worker.job.stderr


def test_the_job_finds_no_link_of_the_journals(worker):
    rotate = "os.remove('input'); os.rename('log', 'log.1'); assert os.system('gzip log.1') == 0"
    before = describe_tree(worker.work)
    worker.start().save()
    for _ in range(2):
        worker.do(rotate).crash()
        worker.resume(1)
        assert describe_tree(worker.work) == before
        assert {path.stat().st_nlink for path in worker.work.iterdir()} == {1}


def test_a_moved_file_is_kept_when_its_old_name_is_left(worker):
    worker.start().save()
    worker.do("os.rename('old', 'moved'); open('moved', 'a').write('results')").crash()
    worker.resume(1, "--leave=old")
    assert worker.kept() == {"moved": "old\nresults"}


def test_what_libc_opens_and_writes_by_itself_is_rolled_back(worker):
    before = describe_tree(worker.work)
    worker.start().save()
    worker.do("""
import ctypes
opens = [(os.POSIX_SPAWN_OPEN, 1, "state", os.O_WRONLY | os.O_TRUNC, 0),
         (os.POSIX_SPAWN_OPEN, 2, "errors", os.O_WRONLY | os.O_CREAT, 0o644)]
os.waitpid(os.posix_spawnp("true", ["true"], os.environ, file_actions=opens), 0)
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
libc.freopen(None, b"w", ctypes.c_void_p(libc.fopen(b"old", b"r")))
libc.dprintf(os.open("log", os.O_WRONLY), b"%d", 7)
""").crash()
    assert set(worker.diff()) == {"state", "errors", "old", "log"}
    worker.resume(1)
    assert describe_tree(worker.work) == before


def test_a_damaged_entry_is_not_restored(worker):
    worker.start().save()
    worker.do(CHANGES).crash()
    (block,) = worker.directory.glob("ckptd.journal/*/block-*")
    block.write_bytes(block.read_bytes()[:-1] + b"?")
    worker.assert_refused(f"{block} is damaged", "/state")


def test_a_full_disk_does_not_harm_the_job(cluster, worker):
    worker.directory = worker.options[1] = Path(DISK, "snapshots")
    (worker.work / "large").write_bytes(bytes(1 << 20))
    worker.start().save()
    cluster.resize_disk("200M")
    cluster.run(["cp", "/dev/zero", f"{DISK}/filler"]).check(1)
    worker.do("open('large', 'w').write('small')")
    assert (worker.work / "large").read_text() == "small"
    worker.job.wait_for_output(f"could not undo the change to {worker.work}/large")
    assert "No space left on device" in worker.job.so_far().stderr
    cluster.run(["rm", f"{DISK}/filler"]).check()
    assert worker.save() == 2
    worker.crash()
    assert "--leave" in worker.launch("--from=1").wait().check(1).stderr
    worker.resume(2)


def test_a_snapshot_that_fills_the_disk_does_not_cost_the_one_before(cluster, worker):
    worker.directory = worker.options[1] = Path(DISK, "snapshots")
    before = describe_tree(worker.work)
    worker.start().save()
    worker.do("open('log', 'a').write('more')").save()
    cluster.resize_disk("400M")
    cluster.run(["cp", "/dev/zero", f"{DISK}/filler"]).check(1)
    worker.do("open('log', 'a').write('and more')").crash()
    cluster.run(["rm", f"{DISK}/filler"]).check()
    assert worker.diff(status=1) == {"log": "blocked"}
    worker.resume(1, "--from=1")
    assert describe_tree(worker.work) == before


def test_a_command_in_the_background_refuses_rounds_while_it_runs(cluster, worker):
    worker.start()
    for _ in range(2):
        worker.do("os.system('tail -f /dev/null &')")
        (pid,) = wait_until(lambda: cluster.pids_named("tail"), "the command")
        mappings = cluster.proc / str(pid) / "maps"
        wait_until(lambda: "ckptd-commands" in mappings.read_text(), "its start")
        error = worker.job.trigger(outcome="refused")["error"]
        assert f"child process in the background (tail, pid {pid})" in error
        cluster.send_signal([pid], signal.SIGKILL)
        wait_until(lambda: not cluster.pids_named("tail"), "its end")
        worker.cycle()


def test_a_directory_that_the_group_can_write_gets_a_private_folder(worker):
    worker.directory.mkdir()
    worker.directory.chmod(0o2775)
    worker.start().save()
    worker.do(CHANGES).crash()
    (own,) = worker.directory.iterdir()
    assert own.name == f"ckptd.user-{os.geteuid()}" and own.stat().st_mode & 0o777 == 0o700
    assert worker.snapshot_ids() == [1] and worker.diff()["log"] == "truncate"
    own.chmod(0o770)
    worker.assert_refused("other users can write")
    own.chmod(0o700)
    worker.resume(1)


def test_a_failed_round_loses_nothing_of_the_journal(worker):
    before = describe_tree(worker.work)
    worker.start().save()
    worker.do("device = open('/dev/ptmx'); os.remove('old')")
    worker.job.trigger(outcome="refused")
    worker.do("open('state', 'w').close()").crash()
    worker.resume(1)
    assert describe_tree(worker.work) == before


def test_the_run_may_be_copied_away_and_back(worker, tmp_path):
    before = describe_tree(worker.work)
    worker.start().save()
    worker.do(CHANGES).crash()
    for folder in worker.work, worker.directory:
        subprocess.run(["cp", "-a", folder, tmp_path / "copy"], check=True)
        shutil.rmtree(folder)
        (tmp_path / "copy").rename(folder)
    worker.resume(1).do(CHANGES).crash()
    worker.resume(1)
    assert describe_tree(worker.work) == before


WRITERS = {
    "writer.cpp": ("g++", """
        #include <filesystem>
        #include <fstream>
        int main() {
            std::ofstream("log", std::ios::app) << "more";
            std::fstream("state", std::ios::in | std::ios::out) << "X";
            std::filesystem::create_directories("a/b");
            std::filesystem::copy_file("input", "a/b/c");
            std::filesystem::rename("old", "a/old");
        }"""),
    "writer.f90": ("gfortran", """
        open (10, file="log", position="append"); write (10, *) "more"; close (10)
        open (10, file="state"); write (10, *) "X"; close (10)
        open (10, file="old"); close (10, status="delete")
        open (10, file="input"); read (10, *); close (10)
        end"""),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_programs_commands_are_rolled_back(worker, tmp_path, name):
    compiler, source = WRITERS[name]
    (tmp_path / name).write_text(source)
    subprocess.run([compiler, name, "-o", "writer"], cwd=tmp_path, check=True)
    before = describe_tree(worker.work)
    worker.start().save()
    worker.do("import subprocess; subprocess.run('../writer', check=True)").crash()
    assert {"log", "state", "old"} <= set(worker.diff()) and "input" not in worker.diff()
    worker.resume(1)
    assert describe_tree(worker.work) == before


def test_a_large_file_is_no_obstacle(cluster, mpi):
    worker = Worker(cluster, mpi, ranks=2, options=["--file-limit=1M"], placements=ONE_NODE)
    worker.start().do("""
file = MPI.File.Open(MPI.COMM_WORLD, "large", MPI.MODE_CREATE | MPI.MODE_WRONLY)
file.Set_size(8 << 30)
""").save()
    worker.do("file.Write_at_all((5 << 30) + MPI.COMM_WORLD.rank, b'x')").crash()
    assert len(list(worker.directory.glob("ckptd.journal/*/block-*"))) == 1
    worker.resume(1)
    with open(worker.work / "large", "rb") as large:
        large.seek(5 << 30)
        assert large.read(2) == bytes(2)


@pytest.mark.parametrize("environment", ["dict(os.environ)", "{}"])
def test_a_command_with_an_environment_of_its_own_is_rolled_back(worker, environment):
    worker.start().save()
    worker.do(f"""
import subprocess
subprocess.run("echo one >>log; env -i sh -c 'echo two >state'", shell=True, env={environment})
""").crash()
    assert worker.diff() == {"log": "truncate", "state": "rewrite"}


def test_a_file_that_is_written_through_a_lost_link_refuses_rounds(worker):
    worker.start().save()
    worker.do("held = open('state', 'a'); os.link('state', 'twin'); os.remove('state')")
    assert "another hard link" in worker.job.trigger(outcome="refused")["error"]
    # The links that the journals keep do not count.
    worker.do("os.remove('twin')").save()
    worker.save()


def test_a_name_that_comes_and_goes_is_synced_once_for_each_snapshot(cluster, worker, tmp_path):
    before = describe_tree(worker.work)
    (pid,) = worker.start().job.rank_pids()
    trace = tmp_path / "trace"
    tracer = cluster.spawn(["strace", "--follow-forks", "--decode-fds", "--trace=fsync",
                            f"--output={trace}", f"--attach={pid}"])
    tracer.wait_for_output("attached")

    def count_syncs_for(script):
        earlier = len(trace.read_text())
        worker.do(script)
        return trace.read_text()[earlier:].count("/ckptd.journal/")

    probe = "open('probe', 'w').close(); os.unlink('probe')"
    for _ in range(2):
        worker.save()
        assert count_syncs_for(probe) > 0
        assert count_syncs_for(probe) == 0
    # A file that has moved to the name must be kept before it goes, and that durably.
    worker.do("os.rename('old', 'probe')")
    assert count_syncs_for("os.unlink('probe')") > 0
    worker.crash()
    cluster.kill(tracer)
    worker.resume(2)
    assert describe_tree(worker.work) == before
