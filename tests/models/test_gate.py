"""Checks gate.pml with Spin: with the orderings that the code has, and with each taken away."""

import re
import subprocess

import pytest

from harness.build import SOURCE_DIR

GATE = SOURCE_DIR / "libclient" / "rank" / "gate"


def body_of(file, function):
    definition = rf" {function}\([^\n]*\)\n{{(.*?)\n}}"
    return re.search(definition, (GATE / file).read_text(), re.S)[1]


def orderings_in_the_code():
    return {
        "ENTRY_ACQUIRES": "memory_order_acquire" in body_of("gate.h", "gate_needs_attention"),
        "LEAVE_RELEASES": "memory_order_release" in body_of("gate.h", "gate_leave"),
        "SLOW_PATH_FENCES": "fence(memory_order_seq_cst)" in body_of("gate.c", "must_park"),
        "HAS_MEMBARRIER": "membarrier(" in body_of("gate.c", "publish_state"),
    }


def check_model(folder, **settings):
    definitions = [f"-D{name}={int(value)}" for name, value in settings.items()]
    model = SOURCE_DIR / "tests" / "models" / "gate.pml"
    for command in ["spin", *definitions, "-a", model], ["gcc", "-DSAFETY", "-o", "pan", "pan.c"]:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return subprocess.run(["./pan"], cwd=folder, capture_output=True, text=True).stdout


@pytest.mark.parametrize("without_membarrier", [False, True])
def test_the_agent_and_a_thread_never_have_the_state_at_once(tmp_path, without_membarrier):
    report = check_model(tmp_path, **orderings_in_the_code(), WITHOUT_MEMBARRIER=without_membarrier)
    assert "errors: 0" in report and "not completed" not in report


@pytest.mark.parametrize("ordering", orderings_in_the_code())
def test_each_ordering_is_needed(tmp_path, ordering):
    settings = {**orderings_in_the_code(), ordering: False}
    report = check_model(tmp_path, **settings, WITHOUT_MEMBARRIER=ordering == "SLOW_PATH_FENCES")
    assert "assertion violated" in report
