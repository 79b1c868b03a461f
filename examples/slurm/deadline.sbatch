#!/bin/bash
# Runs a program under mpirun until ten minutes before the time limit, then checkpoints and stops it:
#
#   sbatch --nodes=4 --ntasks-per-node=64 --time=24:00:00 deadline.sbatch lmp -in in.melt
#
# Submit it again to go on. Any number can be queued at once, since they run one after another, and
# one that finds the run finished exits at once.
#
#SBATCH --dependency=singleton

mpirun ckptctl exec --require --dir snapshots --interval auto --before-deadline 10m -- "$@"
