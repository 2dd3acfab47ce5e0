#!/bin/bash
# The collector on Debian's Grid Engine: two hosts, in namespaces that end with the test.
set -euo pipefail
if [ $$ != 1 ]; then exec unshare --net --mount --uts --pid --fork --mount-proc "$0"; fi

spool=/var/spool/gridengine common=/var/lib/gridengine/default/common
for folder in $spool $common /run; do mount -t tmpfs -o mode=755 none "$folder"; done
mkdir -p $spool/{spooldb,qmaster/job_scripts,execd} /run/{gridengine,netns} /run/jobs
chmod 777 /run/jobs
cp /usr/share/gridengine/default-bootstrap $common/bootstrap
echo n1 >$common/act_qmaster
chown -R sgeadmin: $spool $common /run/gridengine
printf '127.0.0.1 localhost\n10.78.0.1 n1\n10.78.0.2 n2\n' >/run/hosts
mount --bind /run/hosts /etc/hosts

hostname n1
ip netns add n2
ip link add eth0 type veth peer eth0 netns n2
for link in lo eth0; do ip link set $link up && ip -n n2 link set $link up; done
ip address add 10.78.0.1/24 dev eth0
ip -n n2 address add 10.78.0.2/24 dev eth0

runuser -u sgeadmin -- /usr/share/gridengine/scripts/init_cluster \
  /var/lib/gridengine default $spool/spooldb sgeadmin >/dev/null
sge_qmaster
for _ in $(seq 120); do
  if qconf -sh >/dev/null 2>&1; then break; else sleep 0.5; fi
done

# qconf changes its settings through an editor.
configure() {
  printf '#!/bin/sh\nsleep 1; sed -i -E "%s" "$@"\n' "$1" >/run/edit && chmod +x /run/edit
  EDITOR=/run/edit qconf "${@:2}" >/dev/null
}
configure 's/flush_time=[^ ]*/flush_time=00:00:01/; s/^(load_report_time).*/\\1 1/' -mconf
configure 's/^(schedule_interval).*/\\1 0:0:1/; s/^(job_load_adjustments).*/\\1 NONE/' -msconf
parallel='s/^(slots).*/\\1 9/; s/^(allocation_rule).*/\\1 1/'
configure "$parallel" -ap loose
configure "$parallel; s/^(control_slaves).*/\\\\1 TRUE/" -ap tight
qconf -ah n2 && qconf -as n1
queue='s/^(hostlist).*/\\1 n1 n2/; s/^(pe_list).*/\\1 loose tight/; s/^(slots).*/\\1 9/'
configure "$queue"'; s/^(load_thresholds).*/\\1 NONE/; s,^(shell) .*,\\1 /bin/sh,' -aq all.q
sge_execd
ip netns exec n2 unshare --uts sh -c 'hostname n2 && sge_execd'

python3 -m unittest discover -v -s "$(dirname "$0")"
