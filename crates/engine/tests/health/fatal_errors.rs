//! A fatal device error clears only by a boot or a repair.

use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::{Event, EventKind, Facts, Report};

use crate::fixture::*;

fn send_fatal_error(cluster: &mut ClusterFixture) {
    let event = build_kernel_event(EventKind::Fatal, "gpu_xid", "NVRM: Xid (PCI:0000:3b:00): 79");
    cluster.send_report("n1", Report { events: vec![event], ..Report::default() });
}

fn create_cluster_with_fatal_error() -> ClusterFixture {
    let mut cluster = ClusterFixture::new(6);
    send_fatal_error(&mut cluster);
    cluster
}

/// Sends the first report of a new agent process, `delay_seconds` from now.
fn restart_agent(
    cluster: &mut ClusterFixture,
    delay_seconds: i64,
    booting: bool,
    uptime_seconds: Option<u32>,
) {
    cluster.now += delay_seconds;
    let facts = Some(Facts { booting, ..build_healthy_facts() }.into());
    let stream = cluster.now as u64;
    cluster.send_report("n1", Report { stream, facts, uptime_seconds, ..Report::default() });
}

#[test]
fn fatal_error_outlasts_activity_time_and_agent_restarts() {
    let mut cluster = create_cluster_with_fatal_error();
    for _ in 0..30 {
        cluster.now += DAY;
        cluster.add_job("n[0-3]", Outcome::Completed);
    }
    let activity =
        Event { kind: EventKind::CleanWork, count: 38_400, ago: (38_400, 0), ..Event::default() };
    let flaps = (0..100).map(|index| Event {
        kind: EventKind::Flap,
        subject: format!("eth{index}"),
        count: 1,
        ..Event::default()
    });
    cluster.send_report(
        "n1",
        Report { events: flaps.chain([activity]).collect(), ..Report::default() },
    );
    restart_agent(&mut cluster, 60, false, None);
    restart_agent(&mut cluster, 60, false, Some(40 * DAY as u32));
    assert_eq!(cluster.list_bad_names(), ["n1"]);
    assert!(cluster.assess_faults().suspects[0].evidence[0].contains("Xid"));
}

/// Release 0.1.0 sends no uptime, and an agent that starts late does not set `booting`.
#[test]
fn boot_clears_a_fatal_error_until_it_recurs() {
    for (booting, uptime_seconds) in [(true, None), (true, Some(40)), (false, Some(400))] {
        let mut cluster = create_cluster_with_fatal_error();
        restart_agent(
            &mut cluster,
            uptime_seconds.map_or(60, i64::from) + 30,
            booting,
            uptime_seconds,
        );
        cluster.assert_no_suspects();
        cluster.is_replayable = false;
        for mtu in 0..40 {
            cluster.now += 300;
            cluster.send_facts("n1", build_facts(|facts| facts.links[0].mtu = Some(mtu)));
        }
        cluster.assert_no_suspects();
        send_fatal_error(&mut cluster);
        assert_eq!(cluster.list_bad_names(), ["n1"]);
    }
}

#[test]
fn agent_restart_during_a_boot_is_no_second_boot() {
    let mut cluster = ClusterFixture::new(6);
    restart_agent(&mut cluster, 60, true, None);
    cluster.now += 20;
    send_fatal_error(&mut cluster);
    restart_agent(&mut cluster, 100, true, None);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
}

#[test]
fn repair_clears_a_fatal_error_until_it_recurs_within_the_minute() {
    let mut cluster = ClusterFixture::new(6);
    cluster.now += 10;
    send_fatal_error(&mut cluster);
    cluster.mark_repaired("n1");
    cluster.assert_no_suspects();
    cluster.now += 20;
    send_fatal_error(&mut cluster);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
}
