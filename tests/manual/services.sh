#!/bin/bash
# Sourced before each example, so that a command which would run for ever ends once it works.
export SGE_ROOT=/mnt/sge LSB_SHAREDIR=/mnt/lsf LSF_ENVDIR=/mnt/lsf SLURMD_NODENAME=cn0130
export DEBIAN_FRONTEND=noninteractive

# until_it_says PATTERN COMMAND...
until_it_says() {
  : >service.log
  "${@:2}" 2>service.log &
  until grep -qE "$1" service.log; do
    kill -0 $! 2>/dev/null || { cat service.log >&2 && return 1; }
    sleep .05
  done
  kill $!
  wait $! || true
}

nodesleuth() {
  case $1 in
    serve)
      systemctl stop nodesleuth
      until_it_says 'listening on' /usr/bin/nodesleuth "$@"
      systemctl start nodesleuth ;;
    doctor) /usr/bin/nodesleuth "$@" || [ $? = 1 ] ;;
    *) /usr/bin/nodesleuth "$@" ;;
  esac
}

nodesleuth-agent() {
  case " $* " in
    *" check "*) /usr/bin/nodesleuth-agent "$@" || [ $? = 1 ] ;;
    *" --once "* | *" hook "* | *" generate "*) /usr/bin/nodesleuth-agent "$@" ;;
    *" --collector "*) until_it_says 'reporting to' /usr/bin/nodesleuth-agent "$@" ;;
    *) until_it_says 'serving' /usr/bin/nodesleuth-agent "$@" ;;
  esac
}
