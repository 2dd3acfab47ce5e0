#!/bin/sh
# nodesleuth hunt NODES --run 'rdma-pingpong.sh {hosts}'
# Runs ibv_rc_pingpong over ssh between each host and the next. Further arguments, such as
# `-d mlx5_0 -g 3`, go to both ends.
hosts=$(echo "$1" | tr , ' ')
shift
pingpong="timeout 20 ibv_rc_pingpong -n 2000 $*"
server='' clients=''
for host in $hosts; do
  if [ -n "$server" ]; then
    ssh -n -o BatchMode=yes "$server" "$pingpong" &
    { sleep 2 && ssh -n -o BatchMode=yes "$host" "$pingpong $server"; } &
    clients="$clients $!"
  fi
  server=$host
done
status=0
for client in $clients; do wait "$client" || status=1; done
exit $status
