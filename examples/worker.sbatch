#!/bin/bash
#SBATCH --job-name=optsweep
#SBATCH --nodes=1 --ntasks=1 --cpus-per-task=16 --mem=64G --time=12:00:00
#SBATCH --signal=B:TERM@60
#SBATCH --requeue

# This file exports the two URLs and their passwords. Let nobody else read it.
source "${OPTSWEEP_ENV_FILE:-$HOME/.optsweep.env}"

# With `exec`, the scheduler's signal reaches the worker, which saves its runs and hands them back.
exec optsweep worker --exit-when-idle 300 "$@"
