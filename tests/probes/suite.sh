#!/bin/sh
# Probes and hunts on real Slurm and MPI, with real faults.
exec python3 -m unittest discover -v -s "$(dirname "$0")"
