//! The agent on made-up `sys/` and `proc/` trees.

mod check;
mod fuzz;
mod hangs;
mod host;
mod rdma;
mod tree;
mod verdicts;
