#!/bin/sh
# nodesleuth hunt NODES --run 'mpirun.sh {hosts} ./program'
# Runs the program under Open MPI's mpirun, with one rank on each host.
hosts=$1
shift
exec mpirun --host "$hosts" --map-by ppr:1:node "$@"
