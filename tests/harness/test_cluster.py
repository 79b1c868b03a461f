"""The fake cluster is what the other tests take it for."""

import os


def test_nodes_differ_in_name_network_and_shared_memory(cluster):
    cluster.run(["touch", "/dev/shm/mark", "shared-file"], node="n1").check()
    script = "hostname; ip -4 -brief address show eth0; ls /dev/shm .; hostname -i"
    seen = cluster.run(["sh", "-c", f"PATH=$PATH:/usr/sbin; {script}"], node="n2").check().stdout
    assert seen.startswith("n2\n")
    assert "10.77.0.2/24" in seen
    assert "shared-file" in seen
    assert "mark" not in seen


def test_a_job_spans_nodes(cluster, mpi):
    hosts = {"n1": 2, "n2": 1, "n3": 1}
    names = cluster.launch(mpi, ["hostname"], hosts=hosts, bare=True).finish()
    assert sorted(names.split()) == ["n1", "n1", "n2", "n3"]
    assert cluster.launch(mpi, ["idle"], hosts=hosts, bare=True).finish().count("finished") == 4


def test_kill_reaches_every_node_and_spares_other_jobs(cluster, mpi):
    command = ["sh", "-c", "echo started; exec tail -f /dev/null"]
    doomed = cluster.launch(mpi, command, hosts={"n1": 1, "n2": 1}, bare=True)
    spared = cluster.launch(mpi, command, hosts={"n2": 1}, bare=True)
    doomed.wait_for_output("started", count=2)
    spared.wait_for_output("started")
    doomed.kill()
    assert cluster.pids_of(doomed) == []
    assert cluster.pids_named("tail", node="n1") == []
    assert spared.running


def test_nothing_outlives_the_cluster(cluster):
    reader, writer = os.pipe()
    cluster.run(["setsid", "--fork", "sleep", "infinity"], pass_fds=[writer]).check()
    os.close(writer)
    cluster.close()
    os.set_blocking(reader, False)
    assert os.read(reader, 1) == b""
    os.close(reader)
