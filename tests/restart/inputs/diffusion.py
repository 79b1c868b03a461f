"""diffusion.py STEPS: heat spreads over a ring of ranks, which write to result.RANK."""

import sys
import time

import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD.Dup()
left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size
generator = numpy.random.default_rng(world.rank)
field = generator.random((66, 64))

with open(f"result.{world.rank}", "w") as result:
    for step in range(int(sys.argv[1])):
        MPI.Request.Waitall([
            world.Irecv(field[0], left, 0), world.Irecv(field[-1], right, 1),
            world.Isend(field[-2], right, 0), world.Isend(field[1], left, 1),
        ])
        field[1:-1] = (field[:-2] + field[2:]) / 2 + generator.normal(0, 0.01, (64, 64))
        norms = world.allgather(float(numpy.linalg.norm(field @ field.T)))
        print(step, repr(sum(norms)), file=result, flush=step % 10 == 0)
        time.sleep(0.005)

    # Loads an extension module, long after the restarts.
    import hashlib
    print(hashlib.sha256(field.tobytes()).hexdigest(), file=result)
