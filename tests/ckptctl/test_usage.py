"""Wrong usage gets status 2, and a message that names the mistake."""

import re

import pytest

MISTAKES = [
    (["stauts"], 'unknown command "stauts"; did you mean status?'),
    (["--json", "status"], "options come after the command"),
    (["status", "--rnaks"], "unknown option --rnaks; did you mean --ranks?"),
    (["status", "--rank"], "did you mean --ranks?"),
    (["status", "-x"], "unknown option -x"),
    (["status", "--json=yes"], "--json takes no value"),
    (["status", "one", "two"], 'unexpected argument "two"'),
    (["trigger", "--timeout"], "--timeout needs a value"),
    (["trigger", "--timeout", "--hold"], "--timeout needs a value"),
    (["trigger", "--timeout", "soon"], "--timeout: 'soon' is not a duration"),
    (["trigger", "--timeout=0"], "more than zero"),
    (["trigger", "--timeout="], "the value is empty"),
    (["trigger", "--hold", "--exec", "true"], "--hold and --exec do not go together"),
    (["trigger", "--quiesce-only", "--then-stop"], "do not go together"),
    (["trigger", "--hold-limit", "1s"], "--hold-limit needs --hold or --exec"),
    (["trigger", "--all", "job"], "either --all or a job"),
    (["wait", "job"], "--until running or --until finished"),
    (["wait", "job", "--until", "held"], "--until running or --until finished"),
    (["abort"], "abort needs JOB"),
    (["abort", "job", "--ranks", "3-1"], "not a list of ranks"),
    (["abort", "job", "--status", "75"], "--status takes 1 to 125"),
    (["abort", "job", "--status", "-1"], "not a whole number"),
    (["exec"], "exec needs"),
    (["exec", "--mpi", "lam", "true"], 'unknown MPI "lam"'),
    (["exec", "--stash-limit", "lots", "true"], '"lots" is not a size'),
    (["exec", "--interval=1h", "true"], "--interval needs --dir"),
    (["exec", "--dir=d", "--interval=often", "true"], "--interval: 'often' is not a duration"),
    (["exec", "--dir=d", "--interval=1h", "--mtbf=9h", "true"], "--mtbf needs --interval auto"),
    (["exec", "--dir=d", "--on-signal=KILL", "true"], '--on-signal: "KILL" is not one of'),
    (["exec", "--dir=d", "--deadline=+1h", "true"], "--deadline needs --before-deadline"),
    (["exec", "--dir=d", "--deadline=noon", "true"], '"noon" is not a date and time'),
    (["supervise"], "supervise needs"),
    (["supervise", "--requeue", "true"], "only inside a Slurm job"),
    (["supervise", "--max-restarts=-1", "true"], "not a whole number"),
    (["bad\x1b[2J\nword"], r'"bad\x1b[2J\nword"'),
]


@pytest.mark.parametrize("words, message", MISTAKES, ids=[repr(words) for words, _ in MISTAKES])
def test_a_mistake_is_named(ckptctl, words, message):
    result = ckptctl(*words).check(2)
    assert message in result.stderr
    assert "--help" in result.stderr
    assert result.stdout == ""


def test_a_bad_variable_is_named(ckptctl):
    result = ckptctl("exec", "true", env={"CKPTD_REQUIRE": "perhaps"}).check(2)
    assert 'CKPTD_REQUIRE: "perhaps" is neither 1 nor 0' in result.stderr


def test_an_unknown_variable_is_a_warning_unless_checkpoints_are_required(ckptctl):
    env = {"CKPTD_DRI": "snapshots"}
    message = "unknown variable CKPTD_DRI (did you mean CKPTD_DIR?)"
    assert message in ckptctl("exec", "true", env=env).check().stderr
    assert message in ckptctl("exec", "--require", "true", env=env).check(2).stderr
    assert message in ckptctl("status", env=env).check(3).stderr


def test_no_command_gets_the_overview_as_an_error(ckptctl):
    assert ckptctl().check(2).stderr == ckptctl("--help").check().stdout


def test_every_command_has_help_that_fits_a_terminal(ckptctl):
    overview = ckptctl("--help").check().stdout
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:")[1], re.MULTILINE)
    assert {"exec", "status", "trigger", "resume", "wait"} <= set(commands)
    for command in commands:
        text = ckptctl(command, "--help").check().stdout
        assert text.startswith(f"Usage: ckptctl {command} ")
        assert text == ckptctl("help", command).check().stdout
        assert [line for line in (overview + text).splitlines() if len(line) > 80] == []


def test_output_that_cannot_be_written_is_a_failure(run, build):
    result = run(["sh", "-c", '"$0" --help >/dev/full', build.ckptctl]).check(1)
    assert "No space left on device" in result.stderr
