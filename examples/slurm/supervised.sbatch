#!/bin/bash
# Runs a program for as many allocations as it needs:
#
#   sbatch --nodes=4 --ntasks-per-node=64 --time=24:00:00 supervised.sbatch lmp -in in.melt
#
# Ten minutes before the time limit Slurm signals this script. The job is then checkpointed, stopped
# and requeued. After a crash it is relaunched from its newest snapshot, at most an hour old.
#
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append

# Without exec the signal would go to the shell, and end it. TERM is what preemption sends to ranks.
exec ckptctl supervise --requeue -- \
  srun --mpi=pmix --kill-on-bad-exit \
  ckptctl exec --require --dir "snapshots-$SLURM_JOB_ID" --interval 1h --on-signal TERM -- "$@"
