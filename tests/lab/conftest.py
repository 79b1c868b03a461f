import pytest

from .machines import Machines


@pytest.fixture(scope="module")
def machines(build, tmp_path_factory):
    """Booted once for each file of tests, since that takes a minute."""
    booted = Machines(build, tmp_path_factory.mktemp("lab"))
    yield booted
    try:
        booted.check_cable()
    finally:
        booted.close()
