#!/bin/sh
# nodesleuth hunt NODES --run 'lsf.sh {hosts} mpirun ./program'
# Runs the command as an LSF job with one slot on each host, and ends as the job does.
hosts=$(echo "$1" | tr , ' ')
count=$(echo "$hosts" | wc -w)
shift
trap 'bkill -J "hunt$$"; exit 1' TERM
bsub -K -J "hunt$$" -m "$hosts" -n "$count" -R 'span[ptile=1]' -o 'hunt.%J' "$@" &
bsub_pid=$!
# The hunt stops its timer between this line and the next.
echo "job hunt$$ queued and waiting for resources"
while kill -0 $bsub_pid 2>/dev/null && ! bjobs -J "hunt$$" 2>/dev/null | grep -qw RUN; do
  sleep 2
done
# A job that was refused, or killed in the queue, has no execution host.
if bjobs -a -noheader -o exec_host -J "hunt$$" 2>/dev/null | grep -q '^[^-]'; then
  echo "job hunt$$ has been allocated resources"
fi
wait $bsub_pid
