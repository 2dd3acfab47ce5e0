//! Whole assessments of nodes' events and facts.

use insta::assert_snapshot;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::{EventKind, Facts, Hazard, LinkState, Resource};

use crate::fixture::{ClusterFixture, build_facts};
use crate::snapshot::format_engine_output;

fn create_cluster() -> ClusterFixture {
    let mut cluster = ClusterFixture::new(40);
    let names: Vec<_> = (0..40).map(|index| format!("n{index}")).collect();
    cluster.engine.add_compute_nodes(names.iter().map(String::as_str));
    cluster
}

#[test]
fn events_of_each_kind() {
    let mut cluster = create_cluster();
    cluster.send_sustained_events(&["n1"], EventKind::Cable, "symbol_error", 400);
    cluster.send_sustained_events(&["n2"], EventKind::Flap, "link_downed", 1);
    cluster.send_event("n3", EventKind::Fatal, "mlx5_health", 1);
    cluster.send_sustained_events(&["n4"], EventKind::DeviceError, "tx_timeout", 2);
    cluster.send_sustained_events(&["n5", "n6"], EventKind::Overflow, "table_fulls", 50);
    cluster.send_sustained_events(&["n7"], EventKind::Congestion, "port_xmit_wait", 1_000_000);
    cluster.add_job("n[2,8]", Outcome::Failed);
    cluster.add_job("n[4,9]", Outcome::Failed);
    assert_snapshot!(format_engine_output(&mut cluster.engine));
}

#[test]
fn facts_that_differ_from_the_peer_group() {
    let mut cluster = create_cluster();
    let set_limit = |facts: &mut Facts| {
        facts.daemon.as_mut().unwrap().hard[Resource::LockedMemory as usize] = 64 << 10;
    };
    cluster.send_facts("n1", build_facts(|facts| facts.links[0].megabits = Some(50_000)));
    cluster.send_facts("n2", build_facts(|facts| facts.links[0].state = LinkState::Down));
    cluster.send_facts("n3", build_facts(set_limit));
    cluster.send_facts(
        "n4",
        build_facts(|facts| facts.hazards.push((Hazard::LoopbackName, "n4".into()))),
    );
    cluster.send_facts("n5", build_facts(|facts| facts.clock_offset = Some(900)));
    cluster.send_heartbeat_after("n2", 700);
    cluster.add_job("n[3,6]", Outcome::Failed);
    assert_snapshot!(format_engine_output(&mut cluster.engine));
}
