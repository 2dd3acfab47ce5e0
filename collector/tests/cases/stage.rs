//! A collector that has read a scheduler's log.

use std::fs;

use nodesleuth_proto::report::{Facts, Report};
use nodesleuth_proto::verdict::{Assessment, FindingKind, Verdict};

use crate::agents::Agents;
use crate::support::{Running, Site, answer, eventually, job};
use crate::workload::Job;

pub struct Stage {
    pub agents: Agents,
    pub site: Site,
    collector: Running,
}

impl Stage {
    pub fn new(scheduler: &str, nodes: usize, jobs: &[Job]) -> Self {
        let site = Site::new();
        let folder = site.folder.path().join("accounting");
        fs::create_dir(&folder).unwrap();
        let write = |name: &str, header: &str, record: fn(&Job) -> String| {
            let records: String = jobs.iter().map(record).collect();
            fs::write(folder.join(name), header.to_owned() + &records).unwrap();
        };
        let path = folder.to_str().unwrap();
        let collector = if scheduler == "slurm" {
            write("sacct", "JobID|User|JobName|State|Start|End|NodeList\n", Job::slurm);
            answer(&mut site.command(&["import", path]));
            site.serve(&["--scheduler", "none", "--nodes-per-address", "100000"])
        } else {
            match scheduler {
                "lsf" => write("lsb.acct", "", Job::lsf),
                _ => write("20260504", "", Job::torque),
            }
            site.serve(&["--scheduler", scheduler, "--accounting", path])
        };
        eventually("the jobs", || (site.status()["jobs"] == jobs.len()).then_some(()));
        Self { agents: Agents::new(&collector, nodes), site, collector }
    }

    /// Sends what each node saw of its jobs, and waits until the collector has weighed it.
    pub fn catch_up(
        &mut self,
        facts: &Facts,
        jobs: &[Job],
        saw: impl Fn(&Job, usize, &mut Report),
    ) {
        self.agents.catch_up(facts, jobs, saw);
        // Evidence is weighed in the order in which it was stored.
        assert_eq!(self.collector.post_jobs(&[job("1", "n0000", "completed")]).0, 200);
        eventually("the reports", || (self.site.status()["jobs"] == jobs.len() + 1).then_some(()));
    }

    pub fn assessment(&self) -> Assessment {
        serde_json::from_value(self.site.status()).unwrap()
    }

    /// In the order of the alphabet.
    pub fn bad(&self) -> Vec<String> {
        let suspects = self.assessment().suspects.into_iter();
        let mut bad: Vec<_> =
            suspects.filter(|it| it.verdict == Verdict::Bad).map(|it| it.name).collect();
        bad.sort();
        bad
    }

    pub fn says(&self, arguments: &[&str]) -> String {
        answer(&mut self.site.command(arguments))
    }

    #[track_caller]
    pub fn assert_accuses_no_one(&self) {
        assert_eq!(self.bad(), [""; 0], "{}", self.says(&["status"]));
    }

    #[track_caller]
    pub fn assert_healthy(&self) {
        self.assert_accuses_no_one();
        let findings = self.assessment().findings;
        assert!(findings.iter().all(|found| found.kind == FindingKind::Program), "{findings:#?}");
    }
}
