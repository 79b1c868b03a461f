"""Bash completion, and the manual pages."""

import pytest


@pytest.fixture
def complete(run, build):
    script = build.prefix / "share/bash-completion/completions/ckptctl"
    driver = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _ckptctl "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """

    def offers(*words, program=build.ckptctl):
        return run(["bash", "-c", driver, script, program, *words]).check().stdout.split()

    return offers


def test_commands_options_and_values_are_offered(complete):
    assert complete("tr") == ["trigger", "trace"]
    assert complete("trigger", "--hold") == ["--hold", "--hold-limit"]
    assert complete("wait", "--until", "") == ["running", "finished"]
    assert complete("trigger", "--timeout", "") == []
    assert complete("exec", "--", "program", "--") == []


def test_a_jobs_name_is_quoted_and_never_run(complete, build, tmp_path):
    program = tmp_path / "ckptctl"
    program.write_text(
        "#!/bin/sh\n"
        """test "$2" = --names && exec echo '$(touch${IFS}ran)'\n"""
        f'exec "{build.ckptctl}" "$@"\n'
    )
    program.chmod(0o700)
    assert complete("trigger", "", program=program) == [r"\$\(touch\$\{IFS\}ran\)"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "page, phrase",
    [("ckptctl", "--hold-limit TIME"), ("ckptd", "--check-config"), ("ckptd.conf", "ports = "),
     ("ckpt-exporter", "--ldms-library FILE")],
)
def test_manual_pages_are_installed_and_well_formed(run, build, page, phrase):
    (file,) = build.prefix.glob(f"share/man/man?/{page}.?")
    result = run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", file]).check()
    assert phrase in result.stdout
    assert result.stderr == ""
