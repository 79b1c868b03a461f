"""The test double of LDMS: see programs/ldms_double.c."""

from .exporter import read_lines, read_records


class Double:
    def __init__(self, cluster, release, state):
        self.directory = cluster.directory
        library = cluster.build.directory / f"tests/telemetry/programs/libldms-double-{release}.so"
        self.options = ["--ldms", "localhost:10444", "--ldms-library", library]
        self.become(state)

    def become(self, state):
        draft = self.directory / "ldmsd.draft"
        draft.symlink_to(state)
        draft.replace(self.directory / "ldmsd")

    @property
    def records(self):
        return read_records(self.directory / "published")

    @property
    def attempt_times(self):
        attempts = [line.split() for line in read_lines(self.directory / "attempts")]
        assert all(attempt[:2] == [b"localhost", b"10444"] for attempt in attempts)
        return [float(attempt[2]) for attempt in attempts]
