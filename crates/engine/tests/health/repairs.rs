//! What a repair clears, and what it does not.

use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::report::Resource;

use crate::fixture::*;

/// Without peers, only the node's own history shows the fault.
#[test]
fn repaired_link_that_is_still_down_or_slow_stays_bad() {
    for node_count in [1, 6] {
        for facts in [build_down_link_facts(), build_slow_link_facts()] {
            let mut cluster = ClusterFixture::new(node_count);
            cluster.send_facts("n0", facts);
            cluster.send_heartbeat_after("n0", 100);
            cluster.now += 5;
            cluster.mark_repaired("n0");
            assert_eq!(cluster.list_bad_names(), ["n0"]);
            for seconds in [3, 20, DAY] {
                cluster.send_heartbeat_after("n0", seconds);
                assert_eq!(cluster.list_bad_names(), ["n0"]);
            }
            cluster.send_facts("n0", build_healthy_facts());
            cluster.assert_no_suspects();
        }
    }
}

#[test]
fn repaired_link_stays_bad_after_it_killed_many_jobs() {
    let mut cluster = ClusterFixture::new(6);
    cluster.send_facts("n1", build_down_link_facts());
    for user in ["ana", "ben", "cai"].repeat(6) {
        cluster.send_heartbeat_after("n1", 700);
        cluster.add_user_job(user, "n1", Outcome::Failed);
        cluster.add_user_job(user, "n[2-3]", Outcome::Completed);
    }
    cluster.now += 5;
    cluster.mark_repaired("n1");
    cluster.send_heartbeat_after("n1", 20);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
}

#[test]
fn repair_of_a_silent_node_holds_until_its_next_report() {
    let mut cluster = ClusterFixture::new(6);
    cluster.send_facts("n1", build_slow_link_facts());
    cluster.now += 3600;
    cluster.mark_repaired("n1");
    cluster.assert_no_suspects();
    cluster.send_heartbeat_after("n1", 60);
    assert_eq!(cluster.list_bad_names(), ["n1"]);
}

#[test]
fn repair_accepts_a_link_that_is_down_like_its_peers() {
    let mut cluster = ClusterFixture::new(1);
    for node in ["n0", "n1", "n2"] {
        cluster.send_facts(node, build_down_link_facts());
    }
    cluster.send_heartbeat_after("n0", 100);
    assert_eq!(cluster.assess_faults().suspects[0].name, "n0");
    cluster.mark_repaired("n0");
    cluster.send_heartbeat_after("n0", 100);
    cluster.assert_no_suspects();
}

/// One user's failures alone leave a suspect, since a user can cause them at will.
#[test]
fn repaired_limit_that_is_still_too_low_stays_accused() {
    for (users, expected) in [(["ana", "ben"], &["n1"][..]), (["ana", "ana"], &[])] {
        let mut cluster = ClusterFixture::new(6);
        cluster.send_facts("n1", build_limited_facts(Resource::LockedMemory, 65_536));
        for user in users {
            cluster.send_heartbeat_after("n1", 700);
            cluster.add_user_job(user, "n[0-3]", Outcome::Failed);
        }
        assert_eq!(cluster.list_bad_names(), ["n1"]);
        cluster.now += 5;
        cluster.mark_repaired("n1");
        cluster.send_heartbeat_after("n1", 20);
        assert_eq!(cluster.list_bad_names(), expected);
        assert_eq!(cluster.assess_faults().suspects[0].name, "n1");
    }
}
