#!/bin/sh
# nodesleuth hunt NODES --run 'torque.sh {hosts} mpiexec ./program'
# Runs the command as a Torque job with one core on each host, and ends as the job does.
nodes=$(echo "$1" | tr , +)
shift
job=$(printf 'cd "$%s" && %s\n' PBS_O_WORKDIR "$*" | qsub -V -j oe -N hunt -l "nodes=$nodes") || exit 126
trap 'qdel "$job"; exit 1' TERM
# The hunt stops its timer between this line and the next.
echo "job $job queued and waiting for resources"
started=
while record=$(qstat -f "$job"); do
  if [ -z "$started" ] && echo "$record" | grep -Eq 'job_state = [RE]|start_time ='; then
    echo "job $job has been allocated resources"
    started=1
  fi
  status=$(echo "$record" | sed -n 's/^ *exit_status = //p')
  if [ -n "$status" ]; then
    [ "$status" = 0 ] || { echo "job $job ended with $status; see hunt.o${job%%.*}"; exit 1; }
    exit 0
  fi
  sleep 2
done
echo "job $job left no exit status; set keep_completed on the server"
exit 126
