"""The fixtures, markers and options that all system tests share. See docs/testing.md."""

import fnmatch
import os

import pytest

from harness import Build, Cluster
from harness.build import SOURCE_DIR
from harness.cluster import NamespacesUnavailable
from harness.pauses import GROUP_MPIS

# Debian and Ubuntu package these, so one that is missing is a skip. Others are tested if present.
EXPECTED_MPIS = ("openmpi", "mpich")


def pytest_addoption(parser):
    parser.addoption("--build-dir", default=SOURCE_DIR / "build", help="the build to test")
    parser.addoption("--sanitized-dir", help="a build whose ckptd and ckptctl to use instead")
    parser.addoption("--as-mpich", metavar="NAME", help="test only this MPI, in MPICH's place")
    parser.addoption("--runtime", metavar="PREFIX", help="and run its programs with this one")
    parser.addoption("--soak", action="store_true", help="run the long tests, at their full size")
    parser.addoption("--apps", action="store_true", help="run only the restarts of applications")
    parser.addoption("--lab", action="store_true", help="run only the tests on emulated machines")


def load_build(config):
    try:
        build = Build(config.getoption("--build-dir"), config.getoption("--sanitized-dir"))
    except FileNotFoundError as error:
        raise pytest.UsageError(str(error)) from None
    if config.getoption("--as-mpich"):
        build.stand_in_for_mpich(config.getoption("--as-mpich"), config.getoption("--runtime"))
    return build


def pytest_generate_tests(metafunc):
    """A test that takes `mpi` runs once for each MPI, or each that its `mpis` marker names."""
    explicit = any("mpi" in mark.args[0].replace(" ", "").split(",")
                   for mark in metafunc.definition.iter_markers("parametrize")
                   if isinstance(mark.args[0], str))
    if "mpi" in metafunc.fixturenames and not explicit:
        marker = metafunc.definition.get_closest_marker("mpis")
        names = marker.args if marker else [*EXPECTED_MPIS, *load_build(metafunc.config).mpis]
        metafunc.parametrize("mpi", list(dict.fromkeys(names)), indirect=True)


def is_soak_only(item, patterns):
    name = item.nodeid.replace("[", ":", 1).removesuffix("]")
    matches = [line for line in patterns if fnmatch.fnmatchcase(name, line.removeprefix("!"))]
    listed = bool(matches) and not matches[-1].startswith("!")
    return listed or item.get_closest_marker("soak")


def pytest_collection_modifyitems(config, items):
    expected_mpis = () if config.getoption("--as-mpich") else EXPECTED_MPIS
    known_mpis = {*expected_mpis, *load_build(config).mpis}

    lines = (SOURCE_DIR / "tests" / "soak-only.txt").read_text().splitlines()
    patterns = [line for line in lines if line and not line.startswith("#")]

    def is_wanted(item):
        for suite in "apps", "lab":
            if bool(item.get_closest_marker(suite)) != config.getoption(suite):
                return False
        is_quick = not any(map(config.getoption, ("soak", "apps", "lab")))
        if is_quick and is_soak_only(item, patterns):
            return False
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        able_mpis = GROUP_MPIS.get(parameters.get("group"), known_mpis)
        return parameters.get("mpi", EXPECTED_MPIS[0]) in known_mpis.intersection(able_mpis)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"in CI a skip is a failure: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    fail_if_skipped_in_ci(report)
    fixtures = getattr(item, "funcargs", {})
    cluster = fixtures.get("cluster") or fixtures.get("machines")
    if report.failed and report.when == "call" and cluster:
        transcript = cluster.transcript().encode(errors="backslashreplace").decode()
        report.sections.append(("commands in the background", transcript))


@pytest.fixture(scope="session")
def build(pytestconfig):
    return load_build(pytestconfig)


@pytest.fixture
def mpi(request, build):
    if request.param not in build.mpis:
        pytest.skip(f"this build has no layer for {request.param}")
    return build.mpis[request.param]


@pytest.fixture(scope="session")
def scale(pytestconfig):
    """scale(quick, full) is `full` under --soak, and otherwise `quick`."""
    return lambda quick, full: full if pytestconfig.getoption("--soak") else quick


@pytest.fixture
def cluster(build, tmp_path):
    """A fake cluster of the test's own, whose commands start in tmp_path."""
    try:
        fake = Cluster(build, tmp_path)
    except NamespacesUnavailable as error:
        pytest.skip(str(error))
    yield fake
    fake.close()
