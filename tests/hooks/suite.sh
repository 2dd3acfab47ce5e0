#!/bin/sh
# The schedulers' hooks, on real Slurm and MPI.
exec python3 -m unittest discover -v -s "$(dirname "$0")"
