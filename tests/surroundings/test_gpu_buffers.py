"""A job with a GPU cannot be saved, but it runs. Its buffers may be out of the layer's reach."""

import pytest

ADD_GPU_DEVICE = """
mkdir dev && mount -t tmpfs none dev
for name in null zero random urandom ptmx; do
    touch dev/$name && mount --bind /dev/$name dev/$name
done
for name in shm pts; do
    mkdir dev/$name && mount --rbind /dev/$name dev/$name
done
touch dev/kfd
mount --rbind dev /dev
"""


@pytest.mark.mpis("openmpi")
def test_only_the_mpi_touches_buffers_on_a_node_with_a_gpu(cluster, mpi):
    cluster.run(["sh", "-ec", ADD_GPU_DEVICE], node="n1").check()
    output = cluster.launch(mpi, ["foreign_buffers"], hosts={"n1": 2}).finish()
    assert output == "allreduce: mpi\nput: mpi\n"
