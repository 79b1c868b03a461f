"""ckptctl doctor passes a good installation, and names what is wrong with a bad one."""

import os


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
