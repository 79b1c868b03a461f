"""The README is true, and so is its promise about a prefix of one's own."""

import re
import shutil

import pytest

from harness.build import SOURCE_DIR

pytestmark = pytest.mark.mpis("openmpi")


def readme_block(containing):
    blocks = re.findall(r"```sh\n(.*?)```", (SOURCE_DIR / "README.md").read_text(), re.DOTALL)
    (block,) = [block for block in blocks if containing in block]
    return block


def test_the_demo(cluster):
    """tools/dev only builds before it runs this, and building here would disturb other tests."""
    assert "to the last digit" in cluster.run([SOURCE_DIR / "examples" / "demo"]).check().stdout


def test_the_readmes_commands_for_a_job(cluster, mpi):
    shutil.copy(SOURCE_DIR / "tests" / "system" / "melt.lmp", cluster.directory / "in.melt")
    last_leg = cluster.directory / "last-leg.lmp"
    last_leg.write_text("variable last equal 1000000\n")
    env = {**mpi.environment(), "OMPI_MCA_rmaps_base_oversubscribe": 1}
    script = f'mpirun() {{ "{mpi.launcher}" "$@"; }}\n' + readme_block("ckptctl exec")
    shell = cluster.spawn(["bash", "-ec", script], env=env)
    shell.wait_for_output("continuing from snapshot 2", timeout=120)
    # In place, since the job may have it open.
    with open(last_leg, "r+") as file:
        file.write("variable last equal 0000000\n")
    output = shell.finish()
    assert output.count("Created 864 atoms") == 1
    assert re.search(r"^legs \d+", output, re.MULTILINE)


def test_the_module_file(cluster, build):
    script = ('source /usr/share/modules/init/bash; module use "$0"; module load ckptd; '
              "command -v ckptctl; pkg-config --variable=libdir ckptclient")
    modules = build.bin_dir.parent / "share" / "modulefiles"
    found = cluster.run(["bash", "-ec", script, modules], env={"PATH": "/usr/bin:/bin"}).check()
    assert found.stdout.splitlines() == [str(build.ckptctl), str(build.lib_dir)]


@pytest.mark.soak
def test_the_readmes_commands_in_a_fresh_clone(cluster, tmp_path):
    cluster.run(["git", "clone", "--quiet", SOURCE_DIR, "clone"]).check()
    demo, _ = readme_block("tools/dev demo").splitlines()
    output = cluster.run(["bash", "-ec", demo], cwd=tmp_path / "clone", timeout=600).check().stdout
    assert "to the last digit" in output

    cluster.run(["git", "-C", "clone", "clean", "-dxfq"]).check()
    home = tmp_path / "my home"
    install = ["bash", "-ec", readme_block("meson install")]
    cluster.run(install, cwd=tmp_path / "clone", env={"HOME": home}, timeout=600).check()
    shutil.move(tmp_path / "clone" / "examples", tmp_path)
    shutil.rmtree(tmp_path / "clone")
    env = {"PATH": f"{home}/.local/bin:/usr/bin:/bin"}
    assert "to the last digit" in cluster.run(["examples/demo"], env=env).check().stdout
