//! A site's jobs, and how each scheduler writes them down.

use fastrand::Rng;
use nodesleuth_proto::Time;

use crate::support::now;

pub const HOUR: Time = 3600;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Well,
    Failed,
    /// At its time limit.
    Killed,
}

pub struct Job {
    pub id: usize,
    pub user: usize,
    pub nodes: Vec<usize>,
    pub start: Time,
    pub end: Time,
    pub ending: End,
    pub library: &'static str,
    pub output: String,
}

pub fn host(node: usize) -> String {
    format!("n{node:04}")
}

pub struct Workload {
    pub nodes: usize,
    pub sizes: &'static [usize],
    pub libraries: &'static [&'static str],
    pub hours: Time,
}

impl Workload {
    /// Fills the cluster once an hour, up to now. One job in thirty crashes of itself.
    pub fn run(&self, mut fault: impl FnMut(&mut Job, &mut Rng)) -> Vec<Job> {
        let (mut random, mut jobs, now) = (Rng::with_seed(1), Vec::new(), now());
        for hours_ago in (1..=self.hours).rev() {
            let mut free: Vec<_> = (0..self.nodes).collect();
            random.shuffle(&mut free);
            while let Some(left) = free.len().checked_sub(*random.choice(self.sizes).unwrap()) {
                let start = now - hours_ago * HOUR + random.i64(0..60);
                let mut job = Job {
                    id: 1000 + jobs.len(),
                    user: random.usize(..20),
                    nodes: free.split_off(left),
                    start,
                    end: start + random.i64(HOUR / 2..HOUR - 120),
                    ending: End::Well,
                    library: random.choice(self.libraries).unwrap(),
                    output: "step 400 done\n".into(),
                };
                if random.u8(..30) == 0 {
                    job.fail(random.i64(1..1500), "Segmentation fault (core dumped)\n");
                }
                fault(&mut job, &mut random);
                jobs.push(job);
            }
        }
        jobs
    }
}

impl Job {
    pub fn is_parallel_on(&self, node: usize) -> bool {
        self.nodes.len() > 1 && self.nodes.contains(&node)
    }

    pub fn fail(&mut self, after: Time, output: &str) {
        (self.ending, self.end, self.output) = (End::Failed, self.start + after, output.into());
    }

    fn hosts(&self, spell: impl Fn(String) -> String, between: &str) -> String {
        self.nodes.iter().copied().map(host).map(spell).collect::<Vec<_>>().join(between)
    }

    pub fn torque(&self) -> String {
        let Self { id, user, start, end, .. } = self;
        let hosts = self.hosts(|host| format!("{host}/0-7"), "+");
        let status = [0, 1, -11][self.ending as usize];
        format!(
            "05/04/2026 05:00:00;E;{id}.head;user=u{user} jobname=run.sh queue=batch \
             start={start} exec_host={hosts} end={end} Exit_status={status}\n"
        )
    }

    pub fn lsf(&self) -> String {
        let Self { id, user, start, end, .. } = self;
        let (slots, hosts) = (self.nodes.len(), self.hosts(|host| format!("\"{host}\""), " "));
        let (state, status, reason) =
            [(64, 0, 0), (32, 256, 0), (32, 35840, 5)][self.ending as usize];
        let usage = "-1 ".repeat(19);
        format!(
            r#""JOB_FINISH" "10.1" {end} {id} 1000 0 {slots} {start} 0 0 {start} "u{user}" "normal" "" "" "" "login" "/" "" "" "" "1.7" 0 {slots} {hosts} {state} 60.0 "wave" "mpirun wave" {usage}"" "default" {status} {slots} "" "" 0 0 0 "" "" "" "" 0 "" {reason} "" -1
"#
        )
    }

    /// Under the header `JobID|User|JobName|State|Start|End|NodeList`.
    pub fn slurm(&self) -> String {
        let Self { id, user, start, end, .. } = self;
        let state = ["COMPLETED", "FAILED", "TIMEOUT"][self.ending as usize];
        format!("{id}|u{user}|run.sh|{state}|{start}|{end}|{}\n", self.hosts(|host| host, ","))
    }
}
