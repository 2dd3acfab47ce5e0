//! No input may make a parser, or the engine behind it, panic or overflow.
//!
//! For a long run: `FUZZ_SCALE=100 cargo test -p nodesleuth --test fuzz`.

mod mutate;

use nodesleuth::check;
use nodesleuth::demo::{Cluster, Fault};
use nodesleuth::service::{AssessmentStats, clock};
use nodesleuth_engine::Engine;
use nodesleuth_joblog::Signatures;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::{Time, hostlist};
use nodesleuth_render::Renderer;
use nodesleuth_schedulers::{Options, Reader, topology};
use serde_json::{Value, from_value, json};

const NOW: Time = 1_777_900_000;

fn samples(text: &str) -> Vec<&str> {
    text.split("====\n").collect()
}

/// Returns how many jobs it holds.
fn assess_history(text: &[u8]) -> usize {
    let mut engine = Engine::default();
    let _ = Reader::new(Options::default()).read(text, &mut |job| {
        assert!(job.start <= job.end);
        if hostlist::count(&job.nodes).unwrap() < 1000 {
            engine.add_job(job).unwrap();
        }
    });
    Renderer::for_host().render_assessment(engine.assess()).jobs
}

#[test]
fn job_histories() {
    let samples = samples(include_str!("histories.txt"));
    samples.iter().for_each(|sample| assert!(assess_history(sample.as_bytes()) > 0, "{sample}"));
    mutate::rounds(2000, |random| _ = assess_history(&mutate::text(random, &samples)));
}

#[test]
fn fixed_width_histories() {
    let sample = "7         ada    FAILED 1777888800 1777889400   n[1-2]        two words\n\
                  8_1       bob NODE_FAIL 1777888800 1777889400       n3   n3        wave\n";
    let count_attempts = |text: &[u8]| {
        let columns = "JobID,User,State,Start,End,NodeList,FailedNode,JobName".split(',');
        let options = Options { columns: columns.map(Into::into).collect(), ..Options::default() };
        let result = Reader::new(options).read(text, &mut |job| assert!(job.start <= job.end));
        result.map_or(0, |summary| summary.attempts)
    };
    assert_eq!(count_attempts(sample.as_bytes()), 2);
    mutate::rounds(500, |random| _ = count_attempts(&mutate::text(random, &[sample])));
}

#[test]
fn topologies() {
    let samples = samples(include_str!("topologies.txt"));
    assert!(samples.iter().all(|sample| topology::read(sample.as_bytes()).is_ok()));
    mutate::rounds(500, |random| {
        if let Ok(found) = topology::read(&mutate::text(random, &samples)[..])
            && found.switches.iter().all(|switch| switch.nodes.len() < 1000)
        {
            Engine::default().set_topology(&found);
        }
    });
}

#[test]
fn host_lists() {
    mutate::rounds(2000, |random| {
        let text = mutate::text(random, &["cn[001-004,009],gpu7", "r[1-2]n[08-11].example.org"]);
        let list = String::from_utf8_lossy(&text);
        if let Ok(count @ ..1000) = hostlist::count(&list) {
            let mut hosts = hostlist::expand(&list).unwrap();
            assert_eq!(hosts.len(), count, "{list}");
            let short = hostlist::collapse(hosts.iter().map(String::as_str));
            let Ok(mut again) = hostlist::expand(&short) else {
                // A name may end in dots, which at the end of a list mean that it was cut.
                return assert!(short.ends_with("...") || short.len() > 200, "{list}");
            };
            hosts.sort();
            hosts.dedup();
            again.sort();
            assert_eq!(again, hosts, "{list}");
        }
    });
}

#[test]
fn job_output() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../joblog/signatures"));
    let mut examples = Vec::new();
    for file in files.unwrap() {
        let table: toml::Table =
            std::fs::read_to_string(file.unwrap().path()).unwrap().parse().unwrap();
        let entries = table.values().filter_map(|entries| entries.as_array()).flatten();
        examples
            .extend(entries.filter_map(|entry| Some(entry.get("example")?.as_str()?.to_owned())));
    }
    examples.sort();
    assert!(examples.len() > 100);
    let (examples, signatures): (Vec<_>, _) =
        (examples.iter().map(String::as_str).collect(), Signatures::built_in());
    mutate::rounds(300, |random| {
        let lines: Vec<_> = (0..4).map(|_| mutate::text(random, &examples)).collect();
        signatures.explain(&lines.join(&b'\n')).into_diagnosis();
    });
}

fn health(node: &str) -> Value {
    let lanes = json!({"width": 8, "megatransfers": 8000});
    let limits =
        json!({"program": "slurmd", "soft": [65536, 1024, 100, 8], "hard": [65536, 1024, 100, 8]});
    json!({
        "identity": {"addresses": ["10.9.0.1"], "lids": [7], "gids": ["fe80::1"]},
        "facts": {"hardware": "x", "daemon": limits, "clock_offset": 3, "settings": {"kernel": "6.1"},
            "links": [{"name": "ib0", "rdma": true, "state": "up", "megabits": 100_000, "mtu": 4096}],
            "slots": [{"device": "ib0", "now": lanes, "best": lanes}], "hazards": [["arp_flux", "a"]]},
        "limits": {"job": limits, "login": limits},
        "events": (["cable", "flap", "fatal", "overflow", "gap", "retry"].map(|kind| {
            json!({"kind": kind, "subject": "ib0", "counter": "errors", "count": 900, "ago": [9, 2]})
        })),
        "notes": [{"job": "1001", "at": NOW - 500, "hosts": [node], "library": "MPICH",
                   "output": {"class": "network", "suspects": ["sim03"], "lids": [7]}}],
    })
}

#[test]
fn reports_and_posted_jobs() {
    let mut cluster = Cluster::new(fastrand::Rng::with_seed(1), NOW - 600);
    cluster.fault = Some(Fault { node: 2, loss: 0.05 });
    let span = cluster.run(4);
    let sound: Vec<Report> = span.reports.into_iter().flatten().collect();
    mutate::rounds(20, |random| {
        let mut engine = Engine::default();
        for job in &span.jobs {
            let mut job = json!(job);
            mutate::json(random, &mut job);
            if let Some(job) =
                from_value(job).ok().filter(|job| check::job(job, NOW).is_ok_and(|n| n < 1000))
            {
                engine.add_job(&job).unwrap();
            }
        }
        for report in &sound {
            if random.u8(..4) > 0 {
                engine.add_report(report);
                continue;
            }
            let mut changed = json!(report);
            if random.bool() {
                let more = health(&report.node);
                changed.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            }
            (0..random.u8(1..6)).for_each(|_| mutate::json(random, &mut changed));
            if let Some(mut report) =
                from_value(changed).ok().filter(|one| check::report(one).is_ok())
            {
                let offset = NOW - report.sent;
                clock::correct(&mut report, offset, NOW);
                engine.add_report(&report);
            }
        }
        let assessment = Renderer::for_host().render_assessment(engine.assess());
        AssessmentStats::compute_stats(&engine, &assessment, &AssessmentStats::default());
        (0..engine.get_history().node_count()).for_each(|node| {
            _ = Renderer::for_host()
                .render_evidence_list(&engine.list_observations(node as NodeId, None))
        });
    });
}
