"""ckptctl doctor passes a good installation, and names what is wrong with a bad one."""

import os

import pytest


def doctor(cluster, mpi, status, **env):
    env.update(mpi.environment())
    result = cluster.ckptctl("doctor", "--json", "--mpi", mpi.name, env=env)
    return {check["check"]: check for check in result.check(status).json["checks"]}


def test_a_good_installation(cluster, mpi):
    checks = doctor(cluster, mpi, 0, CKPTD_DIR="mine", CKPTD_INTERVL="1h")
    assert checks[f"{mpi.name} images"]["verdict"] == "ok"
    assert (checks[f"{mpi.name} PMIx"]["detail"] == "present") == (mpi.family == "openmpi")
    assert "did you mean CKPTD_INTERVAL" in checks["environment"]["detail"]
    assert os.listdir(cluster.directory) == []
    assert not list(cluster.path("/run/tmp").glob("ckptd-doctor-*"))


def test_a_missing_daemon_and_a_bad_configuration(cluster, build):
    (cluster.directory / "ckptd.conf").write_text("prots = 1-2\n")
    env = {"CKPTD_SOCKET": "/run/nowhere", "CKPTD_CONFIG": "ckptd.conf"}
    checks = doctor(cluster, build.mpis["openmpi"], 1, **env)
    causes = {"daemon": "/run/nowhere", "configuration": "ports", "openmpi": "/run/nowhere"}
    for name, cause in causes.items():
        assert checks[name]["verdict"] == "failed"
        assert cause in checks[name]["detail"]
        assert checks[name]["remedy"]


TWO_NODES = {"n1": 2, "n2": 1}


def checks_of(result, status):
    checks = {}
    for check in result.check(status).json["checks"]:
        checks.setdefault(check["check"], []).append(check)
    return checks


@pytest.mark.parametrize("launcher_comes", ["first", "last"])
def test_several_nodes(cluster, mpi, build, launcher_comes):
    cluster.add_nodes(*TWO_NODES)
    doctor = [build.ckptctl, "doctor", "--json"]
    launcher = mpi.launch_command(TWO_NODES)
    command = [*launcher, *doctor] if launcher_comes == "first" else [*doctor, "--", *launcher]
    checks = checks_of(cluster.run(command, env=mpi.environment()), 0)
    assert [node["detail"].split(":")[0] for node in checks["node"]] == ["n1", "n2"]
    assert "2 nodes share it" in checks["file system"][0]["detail"]
    assert "3 ranks were quiesced" in checks["links"][0]["detail"]
    assert "restarted" in checks["restart"][0]["detail"]
    assert os.listdir(cluster.directory) == []


def test_a_directory_that_the_nodes_do_not_share(cluster, build):
    mpi = build.mpis["openmpi"]
    cluster.add_nodes(*TWO_NODES)
    words = ["doctor", "--json", "--dir", "/dev/shm", "--", *mpi.launch_command(TWO_NODES)]
    checks = checks_of(cluster.ckptctl(*words, env=mpi.environment()), 1)
    (failure,) = [check for found in checks.values() for check in found if check["remedy"]]
    assert failure["check"] == "file system"
    assert failure["detail"].startswith("n2 cannot")
