#!/bin/bash
# usage: machine.sh DIR NAME
# Boots a throw-away copy of this machine with systemd as its first process, and ends when that
# does. The copy has its own processes, network and cgroups, and all its writes go to memory. It has
# no unit but empty targets, and sees DIR/shared as /mnt. Needs root.
set -euo pipefail
folder=$1 name=$2
checkout=$(realpath "$(dirname "$0")/../..")

case ${3:-} in
  '')
    mkdir -p "$folder/$name"/{cgroups,layer,root}
    exec unshare --mount "$0" "$folder" "$name" outside ;;
  outside)
    mount -t cgroup2 none "$folder/$name/cgroups"
    group=$folder/$name/cgroups/nodesleuth-test-$$
    mkdir "$group"
    trap 'find "$group" -depth -type d -delete' EXIT
    (
      echo "$BASHPID" >"$group/cgroup.procs"
      # A forgotten machine ends itself after an hour.
      exec timeout -s KILL 3600 unshare --mount --pid --net --uts --ipc --cgroup --fork --kill-child \
        "$0" "$folder" "$name" inside 2>"$folder/$name/log"
    ) || grep -v sigprocmask "$folder/$name/log" >&2 || true
    exit ;;
esac

cd "$folder/$name"
mount -t tmpfs none layer
mkdir layer/{upper,work}
mount -t overlay -o lowerdir=/,upperdir=layer/upper,workdir=layer/work none root
# Until /proc is this machine's own, it gives the id by which the outside knows this process.
read -r pid _ </proc/self/stat
cd root

for hidden in "$checkout" /dev /run /tmp /etc/systemd/system /usr/lib/systemd/system{,-generators}; do
  mkdir -p ".$hidden"
  mount -t tmpfs -o mode=755 none ".$hidden"
done
chmod 1777 tmp
mount --bind "$folder/shared" mnt
for device in null zero full random urandom tty kmsg; do cp -a "/dev/$device" dev/; done
ln -s /proc/self/fd dev/fd
ln -s pts/ptmx dev/ptmx
mkdir dev/shm
mount -t proc none proc
# The kernel's settings are the real machine's, so systemd must not tune them.
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro none sys
mount -t cgroup2 none sys/fs/cgroup

units=etc/systemd/system
for target in sysinit basic multi-user; do printf '[Unit]\nDescription=%s\n' $target >usr/lib/systemd/system/$target.target; done
mkdir $units/service.d
printf '[Service]\nStandardOutput=append:/mnt/%s.%%n.log\n' "$name" >$units/service.d/log.conf
# Container images often tell dpkg to leave out man pages.
rm -f etc/dpkg/dpkg.cfg.d/*
echo "127.0.0.1 localhost" >etc/hosts
echo "$name" >etc/hostname

pivot_root . media
umount --lazy /media
# Only now may anyone enter, since the real root is out of reach.
echo "$pid" >"/mnt/$name.pid"
exec env -i container=test /usr/lib/systemd/systemd --unit=multi-user.target --log-target=null
