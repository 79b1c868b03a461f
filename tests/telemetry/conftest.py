import os

import pytest

from .exporter import program

# LDMS is in no distribution, and in CI a skip is a failure.
collect_ignore = [] if os.environ.get("LDMS_PREFIX") else ["test_real_ldmsd.py"]


@pytest.fixture
def openmpi(build):
    if "openmpi" not in build.mpis:
        pytest.skip("this build has no layer for openmpi")
    return build.mpis["openmpi"]


@pytest.fixture
def launch(cluster, build, openmpi):
    """Starts one of programs/, by default under --profile and with Open MPI."""

    def start(*arguments, mpi=openmpi, of="annotated", name="job", options=("--profile",), **more):
        path = program(build, mpi, of)
        if not path.exists():
            pytest.skip(f"{path.name} was not built")
        return cluster.launch(mpi, [path, *arguments], name=name, options=options, **more)

    return start
