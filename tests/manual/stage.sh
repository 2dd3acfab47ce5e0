#!/bin/bash
# Runs inside a throw-away machine, and gives it what the manual's examples take for granted:
# a running collector with a history, a scheduler's commands, and the files that they name.
set -euo pipefail

# stand_in SCRIPT NAME...
stand_in() {
  for name in "${@:2}"; do
    printf '#!/bin/sh\n%s\n' "$1" >"/usr/local/bin/$name"
    chmod 755 "/usr/local/bin/$name"
  done
}
# shellcheck disable=SC2016 # the stand-ins expand these
{
  stand_in 'case $* in *--delimiter*) head -n 1 /mnt/history | sed "s/|/${*##*=}/g" ;; *) cat /mnt/history ;; esac' sacct
  stand_in 'for node in $(seq -f cn0%g 130 145); do
    case $* in *%E*) echo "$node|$(cat /var/lib/nodesleuth/stub.$node 2>/dev/null || echo "idle|none")" ;; *%T*) echo "$node idle" ;; *) echo "$node" ;; esac
  done' sinfo
  stand_in 'state=/var/lib/nodesleuth/stub.${2#*=}
    case $3 in State=DRAIN) echo "drained|${4#*=}" >"$state" ;; State=UNDRAIN) rm "$state" ;; esac' scontrol
  stand_in 'case $* in *cn0137*) exit 1 ;; esac' srun mpirun.sh srun.sh
}
stand_in 'cat /mnt/events' sacctmgr
stand_in '' sbatch squeue bsub bjobs qsub
echo '127.0.0.1 head' >>/etc/hosts

for log in /var/spool/{pbs,torque}/server_priv/accounting/20260504 sge/default/common/accounting \
  lsf/CLUSTER/logdir/lsb.acct jobs.txt; do
  install -D -m 644 history "$log"
done
echo "LSB_SHAREDIR=$PWD/lsf" >lsf/lsf.conf
printf 'SwitchName=leaf%s Nodes=cn[%s]\n' 1 0130-0137 2 0138-0145 >topology.conf
mkdir -p /backups /scratch/outputs
echo 'gpu03:7:9 [0] NCCL WARN NET/IB : Got completion from peer gpu14<5001> with error 12' >slurm-4410.out
touch job.sh

dpkg -i nodesleuth*.deb
systemctl start nodesleuth
nodesleuth import history
cp /var/lib/nodesleuth/join.token .
