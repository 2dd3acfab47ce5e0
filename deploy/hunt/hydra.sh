#!/bin/sh
# nodesleuth hunt NODES --run 'hydra.sh {hostfile} ./program'
# Runs the program under the launcher of MPICH, MVAPICH2 and Intel MPI, with one rank on each host.
hostfile=$1
shift
exec mpiexec.hydra -f "$hostfile" -ppn 1 -n "$(wc -l <"$hostfile")" "$@"
