"""--check-config. tests/unit/daemon has the forms that the file may take."""

import os
import re

from harness.build import SOURCE_DIR


def test_the_sample_shows_every_key_with_its_default(build, run, place):
    sample = (SOURCE_DIR / "systemd" / "ckptd.conf").read_text()
    (place / "all.conf").write_text(re.sub(r"^#(?=\w)", "", sample, flags=re.MULTILINE))
    defaults = run(build.ckptd, "--check-config", "--config", os.devnull).check().stdout
    assert run(build.ckptd, "--check-config", "--config", "all.conf").check().stdout == defaults
    for line in defaults.splitlines():
        assert f"\n#{line.strip()}\n" in sample


def test_a_mistake_is_named_with_its_line_and_no_daemon_starts(build, run, place):
    (place / "bad.conf").write_text("# ports\n\nlog_levle = info\n")
    expected = 'ckptd: bad.conf:3: unknown key "log_levle"; did you mean log_level?\n'
    for words in ["--check-config"], ["--socket", "s"]:
        result = run(build.ckptd, *words, env={"CKPTD_CONFIG": "bad.conf"})
        assert result.check(1).stderr == expected
    assert not (place / "s").exists()


def test_a_file_that_cannot_be_read_is_not_taken_for_empty(build, run, place):
    (place / "huge.conf").write_text("#\n" * 600_000)
    causes = {"absent": "No such file", ".": "Is a directory", "huge.conf": "past the limit"}
    for path, cause in causes.items():
        assert cause in run(build.ckptd, "--check-config", "--config", path).check(1).stderr


def test_the_socket_can_come_from_the_file(make_daemon, place):
    daemon = make_daemon(socket=place / "local.sock")
    daemon.command = [daemon.build.ckptd, "--config", daemon.config]
    assert not daemon.start().jobs()


def test_a_misspelt_variable_is_named(build, run):
    result = run(build.ckptd, "--check-config", "--config", os.devnull, env={"CKPTD_CONFG": "x"})
    assert re.match("ckptd: warning: .*CKPTD_CONFG.*CKPTD_CONFIG", result.check().stderr)


def test_an_interface_that_is_absent_gets_a_warning(build, run, place):
    warnings = {"lo": "", "ib9": "ckptd: warning: this node has no interface ib9\n"}
    for interface, expected in warnings.items():
        (place / "net.conf").write_text(f"interface = {interface}\n")
        assert run(build.ckptd, "--check-config", "--config", "net.conf").check().stderr == expected
