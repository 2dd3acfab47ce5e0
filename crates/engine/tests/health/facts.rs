//! Nodes that differ from their peers, or from their own history.

use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::*;

use crate::fixture::*;

#[test]
fn a_partition_is_no_outlier() {
    let mut cluster = ClusterFixture::new(60);
    cluster.send_facts("n70", Facts { hardware: "with GPUs".into(), ..build_slow_link_facts() });
    cluster.send_facts(
        "n71",
        build_facts(|facts| {
            facts.links[0] =
                Link { adapter: "EDR".into(), ..build_slow_link_facts().links.remove(0) }
        }),
    );
    ["viz1", "viz2"].iter().for_each(|node| cluster.send_facts(node, build_slow_link_facts()));
    cluster.assert_no_suspects();
    (80..88).for_each(|node| cluster.send_facts(&format!("n{node}"), build_slow_link_facts()));
    cluster.assert_no_suspects();
    cluster.assert_finding("On 8 nodes, mlx5_0/1 runs at 100 Gb/s");
    cluster.send_facts("n5", build_slow_link_facts());
    assert_eq!(cluster.list_bad_names(), ["n5"], "it was faster before");
}

#[test]
fn sustained_link_outage_is_bad() {
    let mut cluster = ClusterFixture::new(6);
    cluster.send_facts("n1", build_down_link_facts());
    cluster.assert_no_suspects();
    cluster.send_heartbeat_after("n1", 20);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
    cluster.send_heartbeat_after("n2", 30 * DAY);
    assert_eq!(cluster.list_bad_names(), ["n1"], "though its agent is silent");
    cluster.send_facts("n1", build_healthy_facts());
    cluster.assert_no_suspects();
}

#[test]
fn a_planned_reboot_is_no_fault() {
    let mut cluster = ClusterFixture::new(6);
    cluster.send_facts("n1", build_down_link_facts());
    cluster.send_heartbeat_after("n2", 600);
    cluster.assert_no_suspects();
    cluster.send_facts("n1", Facts { booting: true, ..build_down_link_facts() });
    cluster.send_heartbeat_after("n1", 200);
    cluster.assert_no_suspects();
    cluster.now += 100;
    cluster.send_facts("n1", build_healthy_facts());
    cluster.send_heartbeat_after("n1", 100);
    cluster.assert_no_suspects();
}

#[test]
fn unused_ports_are_no_fault() {
    let build_spare_port_facts = |state| {
        build_facts(|facts| {
            facts.links.push(Link {
                name: "mlx5_0/2".into(),
                state,
                ..build_down_link_facts().links.remove(0)
            })
        })
    };
    let mut cluster = ClusterFixture::new(0);
    (0..5).for_each(|node| {
        cluster.send_facts(&format!("n{node}"), build_spare_port_facts(LinkState::Up))
    });
    cluster.send_facts("n5", build_spare_port_facts(LinkState::Down));
    cluster.now += 60;
    cluster.send_facts("n0", build_spare_port_facts(LinkState::Off));
    ["n0", "n5"].iter().for_each(|node| cluster.send_heartbeat_after(node, 600));
    cluster.assert_no_suspects();
}

#[test]
fn subnet_manager_outage_accuses_no_node() {
    let mut cluster = ClusterFixture::new(6);
    for node in ["n0", "n1", "n2", "n3", "n4", "n5"] {
        cluster
            .send_facts(node, build_facts(|facts| facts.links[0].state = LinkState::Unconfigured));
    }
    (0..6).for_each(|node| cluster.send_heartbeat_after(&format!("n{node}"), 20));
    cluster.assert_no_suspects();
    cluster.assert_finding("On 6 nodes, a port waits for a subnet manager");
}

#[test]
fn harmless_differences_are_only_observations() {
    let mut cluster = ClusterFixture::new(0);
    let build_node_facts = |kernel: &str, files| Facts {
        settings: [("kernel".into(), kernel.into())].into(),
        ..build_limited_facts(Resource::OpenFiles, files)
    };
    (0..5)
        .for_each(|node| cluster.send_facts(&format!("n{node}"), build_node_facts("6.1", 65_536)));
    cluster.send_facts("n5", Facts { clock_offset: Some(-9), ..build_node_facts("6.2", 4096) });
    for _ in 0..5 {
        cluster.now += 700;
        cluster.add_job("n[2-5]", Outcome::Failed);
    }
    cluster.assert_no_suspects();
    let observations = cluster.render_node_observations("n5", None);
    for text in
        ["nofile to 4096; on 5 nodes like this one, to 65536", "kernel is 6.2", "9 s behind"]
    {
        assert!(observations.contains(text), "{observations}");
    }
}

#[test]
fn critical_limit_is_bad_after_one_failed_job() {
    let mut cluster = ClusterFixture::new(6);
    cluster.add_job("n[0-5]", Outcome::Completed);
    cluster.now += 10;
    cluster.send_facts("n1", build_limited_facts(Resource::LockedMemory, 65_536));
    assert_eq!(cluster.list_bad_names(), [""; 0]);
    cluster.now += 700;
    cluster.add_job("n[0-3]", Outcome::Failed);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
}

#[test]
fn low_memlock_without_rdma_is_bad_if_jobs_fail_under_it() {
    for (outcome, bad_count) in [(Outcome::Failed, 1), (Outcome::Completed, 0)] {
        let mut cluster = ClusterFixture::new(0);
        let build_node_facts = |limit| Facts {
            links: Vec::new(),
            ..build_limited_facts(Resource::LockedMemory, limit)
        };
        (0..6).for_each(|node| cluster.send_facts(&format!("n{node}"), build_node_facts(8 << 20)));
        cluster.now += 700;
        cluster.add_job("n[0-5]", Outcome::Completed);
        cluster.now += 5;
        cluster.send_facts("n1", build_node_facts(65_536));
        assert_eq!(cluster.list_bad_names().len(), 0);
        cluster.now += 700;
        cluster.add_job("n[1-4]", outcome);
        assert_eq!(cluster.list_bad_names().len(), bad_count);
    }
}

#[test]
fn a_limit_that_is_too_low_everywhere_is_a_finding() {
    let mut cluster = ClusterFixture::new(0);
    (0..4).for_each(|node| {
        cluster
            .send_facts(&format!("n{node}"), build_limited_facts(Resource::LockedMemory, 8 << 20))
    });
    cluster.assert_no_suspects();
    cluster.assert_finding("On 4 nodes, slurmd limits its jobs' memlock to 8 MiB");
}

#[test]
fn job_memlock_finding_ends_when_the_limit_is_raised() {
    let mut cluster = ClusterFixture::new(4);
    for (memlock, findings) in [(65_536, 1), (UNLIMITED, 0)] {
        let job = Limits { soft: [memlock, 1024, 4096, 8 << 20], ..Limits::default() };
        let limits = UserLimits { job: Some(job), login: build_healthy_facts().daemon };
        cluster.now += 10;
        for node in ["n1", "n2"] {
            cluster.send_report(
                node,
                Report { limits: Some(limits.clone().into()), ..Report::default() },
            );
        }
        cluster.assert_no_suspects();
        assert_eq!(cluster.assess_faults().findings.len(), findings);
    }
}

#[test]
fn reduced_pcie_width_is_bad_unless_peers_share_it() {
    let build_node_facts = |width| {
        let lanes = |width| Lanes { width, megatransfers: 16_000 };
        build_facts(|facts| {
            facts.slots = vec![Slot { device: "mlx5_0".into(), now: lanes(width), best: lanes(16) }]
        })
    };
    let mut cluster = ClusterFixture::new(0);
    (0..4).for_each(|node| cluster.send_facts(&format!("n{node}"), build_node_facts(8)));
    cluster.assert_no_suspects();
    cluster.now += 10;
    (1..4).for_each(|node| cluster.send_facts(&format!("n{node}"), build_node_facts(16)));
    assert_eq!(cluster.list_bad_names(), ["n0"]);
}

#[test]
fn an_address_on_two_live_nodes_is_a_finding() {
    let mut cluster = ClusterFixture::new(4);
    let identity = Identity { addresses: vec![[172, 17, 0, 1].into()], ..Identity::default() };
    for node in ["n1", "n2"] {
        cluster.send_report(node, Report { identity: Some(identity.clone()), ..Report::default() });
    }
    cluster.assert_finding("2 nodes hold the same address, 172.17.0.1");
    cluster.send_heartbeat_after("n2", 600);
    assert_eq!(cluster.assess_faults().findings, []);
}

#[test]
fn facts_within_one_second_are_ordered_by_sequence() {
    for (first, second, bad_count) in [
        (build_slow_link_facts(), build_healthy_facts(), 0),
        (build_healthy_facts(), build_slow_link_facts(), 1),
    ] {
        let mut cluster = ClusterFixture::new(6);
        cluster.send_facts("n1", first);
        cluster.send_facts("n1", second);
        assert_eq!(cluster.list_bad_names().len(), bad_count);
    }
}

#[test]
fn streams_within_one_second_are_ordered_by_arrival() {
    for (first, second, problem_count) in [
        (build_slow_link_facts(), build_healthy_facts(), 0),
        (build_healthy_facts(), build_slow_link_facts(), 1),
    ] {
        let reports = [(7, 900, first), (3, 1, second)].map(|(stream, sequence, facts)| {
            let facts = Some(facts.into());
            Report { node: "n1".into(), stream, sequence, facts, ..Report::default() }
        });
        let results = nodesleuth_health::check_node(&reports);
        assert_eq!(results.iter().filter(|result| result.is_problem).count(), problem_count);
    }
}

#[test]
fn repeated_facts_do_not_evict_the_earlier_link_rate() {
    let mut cluster = ClusterFixture::new(1);
    cluster.is_replayable = false;
    for _ in 0..40 {
        cluster.now += 60;
        cluster.send_facts("n0", build_slow_link_facts());
    }
    assert_eq!(cluster.list_bad_names(), ["n0"]);
}

#[test]
fn short_outage_shows_the_maintenance_guard() {
    let mut cluster = ClusterFixture::new(6);
    cluster.send_facts("n1", build_down_link_facts());
    for user in ["ana", "ben", "cai"] {
        cluster.now += 700;
        cluster.add_user_job(user, "n1", Outcome::LaunchFailed);
    }
    let guard = build_guard(Guard::Maintenance);
    assert!(cluster.assess_faults().suspects[0].details.contains(&guard));
    cluster.send_heartbeat_after("n1", 5);
    assert!(!cluster.assess_faults().suspects[0].details.contains(&guard));
}

/// Release 0.1.0 reports no patterns, so only a restart without a boot suggests an exclusion.
#[test]
fn missing_port_is_a_suspect_unless_it_is_excluded() {
    for (pattern, stream, booting, suspect_count) in [
        (Some("mlx5_0"), 1, false, 0),
        (Some("mlx5_*"), 1, true, 0),
        (Some("rdma"), 1, false, 0),
        (Some("mlx5_1"), 1, false, 1),
        (None, 1, false, 0),
        (None, 1, true, 1),
        (None, 0, false, 1),
    ] {
        let mut cluster = ClusterFixture::new(4);
        for booting in [booting, false] {
            let excluded = pattern.map(|pattern| vec![pattern.into()]);
            let facts = Facts { links: Vec::new(), excluded, booting, ..build_healthy_facts() };
            cluster.send_report(
                "n1",
                Report { stream, facts: Some(facts.into()), ..Report::default() },
            );
            cluster.send_heartbeat_after("n1", 300);
        }
        assert_eq!(
            cluster.assess_faults().suspects.len(),
            suspect_count,
            "{pattern:?} {stream} {booting}"
        );
    }
}
