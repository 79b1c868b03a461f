"""Debian's HPC Challenge benchmark, which checks its own results, under a storm of triggers."""

import re
import shutil

import pytest

from rounds import TWO_NODES

# HPL's input, in its order. Each line's first words count, and the rest is for people.
SETTINGS = """\
HPL input
for a short run on four ranks
HPL.out  output file, unused
8        output device: a file
1        problem sizes
{size}   order of the matrix
1        block sizes
40       block size
0        row-major ranks
1        grids
2        rows of the grid
2        columns of the grid
16.0     threshold for the residual
1        panel factorisations
2        right-looking
1        recursion limits
4        columns
1        divisions of a panel
2        panels
1        recursive factorisations
1        Crout
1        broadcasts
1        modified ring
1        look-ahead depths
1        depth
2        mixed swapping
64       swapping threshold
0        L1 transposed
0        U transposed
1        equilibration
8        alignment
PTRANS input
0        further problem sizes
0        unused
0        further block sizes
0        unused
"""


@pytest.mark.mpis("openmpi")
def test_hpcc_passes_its_own_checks(cluster, mpi, scale, tmp_path, record_property):
    if not shutil.which("hpcc"):
        pytest.skip("hpcc is not installed")
    (tmp_path / "hpccinf.txt").write_text(SETTINGS.format(size=scale(400, 2000)))
    job = cluster.launch(mpi, ["hpcc"], hosts=TWO_NODES, options=["--require"]).wait_running()
    reports = job.storm("--timeout", "2m", pause=0.02, timeout=900)
    job.finish()
    results = (tmp_path / "hpccoutf.txt").read_text()
    record_property("rounds", len(reports))
    assert len(reports) >= 10 and any(report["drained_messages"] for report in reports)
    assert "\nSuccess=1\n" in results and "FAILED" not in results
    assert re.findall(r"^MPIRandomAccess\w*_Errors=(\d+)$", results, re.MULTILINE) == ["0", "0"]
    assert float(re.search(r"^MPIFFT_maxErr=(.*)$", results, re.MULTILINE)[1]) < 1e-12
    assert float(re.search(r"^PTRANS_residual=(.*)$", results, re.MULTILINE)[1]) == 0
