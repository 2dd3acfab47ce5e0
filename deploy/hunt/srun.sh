#!/bin/sh
# nodesleuth hunt NODES --run 'srun.sh {hosts} ./program'
# Runs the program under Slurm, with one task on each host.
hosts=$1
shift
count=$(echo "$hosts" | tr , '\n' | wc -l)
exec srun --nodelist="$hosts" --nodes="$count" --ntasks-per-node=1 --kill-on-bad-exit "$@"
