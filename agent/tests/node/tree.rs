//! Builds a node's files, and runs the agent on them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

pub const PORT: &str = "sys/class/infiniband/mlx5_0/ports/1";

pub struct Tree(TempDir);

impl Tree {
    pub fn new() -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.put("proc/sys/kernel", &[("osrelease", "6.1.0")]);
        tree
    }

    /// With one sound InfiniBand port, whose counters hold old errors.
    pub fn with_infiniband() -> Self {
        let tree = Self::new();
        tree.put("sys/class/infiniband/mlx5_0", &[("board_id", "MT_223"), ("fw_ver", "20.39.1")]);
        tree.put(
            PORT,
            &[
                ("state", "4: ACTIVE"),
                ("phys_state", "5: LinkUp"),
                ("rate", "200 Gb/sec (4X HDR)"),
                ("link_layer", "InfiniBand"),
                ("counters/symbol_error", "40000"),
                ("counters/link_downed", "31"),
                ("counters/port_xmit_discards", "9"),
                ("hw_counters/local_ack_timeout_err", "77"),
            ],
        );
        tree
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    /// Makes the folders above it.
    pub fn place(&self, relative: &str) -> PathBuf {
        let path = self.root().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Each file appears whole, as the kernel's do.
    pub fn put(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::write(self.place("new"), format!("{text}\n")).unwrap();
            fs::rename(self.place("new"), self.place(&format!("{folder}/{name}"))).unwrap();
        }
    }

    pub fn link(&self, from: &str, to: &str) {
        symlink(self.root().join(to), self.place(from)).unwrap();
    }

    /// `limits` are its soft and hard memlock and nofile.
    pub fn process(&self, pid: u32, name: &str, parent: u32, uid: u32, limits: [&str; 2]) {
        let stat = format!("{pid} ({name}) S {parent} {}", ["0"; 48].join(" "));
        let status = format!("Name:\t{name}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\nThreads:\t1");
        let mut table = String::from("Limit  Soft Limit  Hard Limit  Units\n");
        let names = "cpu time,file size,data size,stack size,core file size,resident set,processes,\
                     open files,locked memory,address space,file locks,pending signals,\
                     msgqueue size,nice priority,realtime priority,realtime timeout";
        for name in names.split(',') {
            let value = match name {
                "locked memory" => limits[0],
                "open files" => limits[1],
                _ => "unlimited",
            };
            let unit = if name.ends_with("priority") { "" } else { "units" };
            table += &format!("Max {name:22}{value:21}{value:21}{unit}\n");
        }
        self.put(
            &format!("proc/{pid}"),
            &[("limits", &table), ("status", &status), ("stat", &stat)],
        );
    }

    pub fn agent(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nodesleuth-agent"));
        command.args(arguments).arg("--root").arg(self.root());
        command.arg("--state").arg(self.root().join("state")).output().unwrap()
    }

    pub fn metrics(&self, arguments: &[&str]) -> Metrics {
        let output = self.agent(&[&["--once"], arguments].concat());
        assert!(output.status.success(), "{output:?}");
        Metrics(String::from_utf8(output.stdout).unwrap())
    }
}

pub struct Metrics(pub String);

impl Metrics {
    /// The value of the one series whose line holds each of these words.
    #[track_caller]
    pub fn get(&self, words: &str) -> Option<f64> {
        let matches = |line: &&str| {
            !line.starts_with('#') && words.split(' ').all(|word| line.contains(word))
        };
        let lines: Vec<_> = self.0.lines().filter(matches).collect();
        assert!(lines.len() <= 1, "{words} is ambiguous: {lines:#?}");
        lines.first().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }

    #[track_caller]
    pub fn assert(&self, expected: &[(&str, f64)]) {
        for &(words, value) in expected {
            assert_eq!(self.get(words), Some(value), "{words} in:\n{}", self.0);
        }
    }

    #[track_caller]
    pub fn assert_none(&self, all: &[&str]) {
        all.iter().for_each(|words| assert_eq!(self.get(words), None, "{words}"));
    }
}
