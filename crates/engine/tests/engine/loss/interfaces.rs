//! Loss on one interface names that link, and the component graph gives its switch port.

use std::net::IpAddr;

use nodesleuth_engine::Engine;
use nodesleuth_proto::component::Component;
use nodesleuth_proto::report::{
    Event, EventKind, Identity, Interface, KERNEL_LOG_SUBJECT, PeerTraffic, Report,
};
use nodesleuth_proto::topology::{HostCable, Switch, Topology, TopologyUnit};
use nodesleuth_proto::verdict::{Suspect, Verdict};

use crate::rendered::RenderedEngine;
use crate::site::{End, Job, host};

const NODE_COUNT: usize = 8;
/// Each is a network of all nodes.
const INTERFACES: [&str; 2] = ["eth0", "ib0"];

fn get_address(node: usize, network: usize) -> IpAddr {
    IpAddr::from([10, network as u8, 0, node as u8 + 1])
}

/// Node `index` is on port `index + 10` of the only switch. The topology names `device`.
fn build_engine(device: Option<&str>) -> Engine {
    let build_cable = |node| HostCable {
        port: node as u32 + 10,
        node: host(node),
        device: device.map(Into::into),
        device_port: 1,
    };
    let (nodes, cables) = (0..NODE_COUNT).map(|node| (host(node), build_cable(node))).unzip();
    let switch = Switch { name: "leaf1".into(), nodes, cables, ..Switch::default() };
    let mut engine = Engine::default();
    engine.set_topology(&Topology { switches: vec![switch] });
    for node in 0..NODE_COUNT {
        let interfaces = INTERFACES.iter().enumerate().map(|(network, &name)| Interface {
            name: name.into(),
            addresses: vec![get_address(node, network)],
            rdma_port: (name == "ib0").then(|| "mlx5_1/1".into()),
        });
        let addresses = vec![get_address(node, 0), get_address(node, 1)];
        let identity =
            Identity { addresses, interfaces: interfaces.collect(), ..Identity::default() };
        engine.add_report(&Report {
            node: host(node),
            identity: Some(identity),
            ..Report::default()
        });
    }
    engine
}

/// Runs six all-to-all jobs, with loss in the last three. `is_lossy` takes a sender, a receiver and
/// a network. Returns the only suspect.
fn find_suspect(
    reports_interfaces: bool,
    is_lossy: impl Fn(usize, usize, usize) -> bool,
) -> Suspect {
    let mut engine = build_engine(Some("mlx5_1"));
    for id in 0..6 {
        let (start, end) = (100 * id as i64 + 100, 100 * id as i64 + 130);
        for sender in 0..NODE_COUNT {
            let flows = (0..NODE_COUNT)
                .filter(|&node| node != sender)
                .flat_map(|node| [(node, 0), (node, 1)]);
            let peers = flows.map(|(receiver, network)| PeerTraffic {
                address: get_address(receiver, network),
                segments: 5000,
                retransmits: if id >= 3 && is_lossy(sender, receiver, network) { 750 } else { 1 },
                timeouts: 0,
                unanswered: 0,
                interface: network as u8,
            });
            engine.add_report(&Report {
                node: host(sender),
                sequence: id as u64 + 2,
                from: start,
                to: end,
                peers: peers.collect(),
                interfaces: if reports_interfaces {
                    INTERFACES.map(Into::into).into()
                } else {
                    Vec::new()
                },
                ..Report::default()
            });
        }
        let mut job =
            Job { id, user: 0, nodes: (0..NODE_COUNT).collect(), start, end, ending: End::Well }
                .record();
        job.name = "solver".into();
        engine.add_job(&job).unwrap();
    }
    let [suspect] = engine.render_assessment().suspects.try_into().unwrap();
    assert_eq!((&suspect.name, suspect.verdict), (&host(3), Verdict::Bad));
    suspect
}

fn build_link(device: &str, device_port: Option<u32>, port: Option<u32>) -> Component {
    let switch = port.map(|_| "leaf1".into());
    Component::Link { node: host(3), device: device.into(), device_port, switch, port }
}

#[test]
fn loss_on_one_interface_names_its_link_in_either_direction() {
    let outbound = find_suspect(true, |sender, _, network| (sender, network) == (3, 1));
    let inbound = find_suspect(true, |_, receiver, network| (receiver, network) == (3, 1));
    for suspect in [outbound, inbound] {
        assert_eq!(suspect.components, [build_link("ib0", None, Some(13))]);
        for expected in [
            "All of this loss is on ib0; its other interfaces had 14 clean flows meanwhile.",
            "ib0 is cabled to port 13 of leaf1.",
        ] {
            assert!(suspect.evidence.contains(&expected.into()), "{:?}", suspect.evidence);
        }
    }
    let ethernet = find_suspect(true, |sender, _, network| (sender, network) == (3, 0));
    assert_eq!(ethernet.components, [build_link("eth0", None, None)]);
}

#[test]
fn loss_on_several_or_unknown_interfaces_names_the_node() {
    let several = find_suspect(true, |sender, _, _| sender == 3);
    let unknown = find_suspect(false, |sender, _, network| (sender, network) == (3, 1));
    for suspect in [several, unknown] {
        assert_eq!(suspect.components, [Component::Node { node: host(3) }]);
    }
}

#[test]
fn the_graph_is_traversed_in_both_directions() {
    for device in [Some("mlx5_1"), None] {
        let mut engine = build_engine(device);
        let event = Event {
            kind: EventKind::Notice,
            subject: KERNEL_LOG_SUBJECT.into(),
            counter: "gpu_xid".into(),
            detail: "NVRM: Xid (PCI:0000:3b:00): 13".into(),
            ..Event::default()
        };
        engine.add_report(&Report { node: host(3), events: vec![event], ..Report::default() });
        let node = Component::Node { node: host(3) };
        let gpu = Component::Gpu { node: host(3), device: Some("0000:3b:00".into()) };
        let adapter = Component::Adapter { node: host(3), device: "mlx5_1".into() };
        let ethernet = build_link("eth0", None, None);
        let [ipoib, rdma] =
            [build_link("ib0", None, Some(13)), build_link("mlx5_1", Some(1), Some(13))];
        let port = Component::SwitchPort { switch: "leaf1".into(), port: 13 };
        let switch = Component::Switch { switch: "leaf1".into(), unit: TopologyUnit::Switch };
        for (component, expected) in [
            (&node, vec![&adapter, &ethernet, &gpu]),
            (&adapter, vec![&node, &ipoib, &rdma]),
            (&port, vec![&ipoib, &rdma, &switch]),
        ] {
            assert_eq!(Vec::from_iter(&engine.list_adjacent_components(component)), expected);
            for neighbour in expected {
                assert!(
                    engine.list_adjacent_components(neighbour).contains(component),
                    "{neighbour:?}"
                );
            }
        }

        let checkpoint = rmp_serde::to_vec_named(&engine.get_checkpoint()).unwrap();
        let restored = Engine::from_checkpoint(rmp_serde::from_slice(&checkpoint).unwrap());
        assert_eq!(restored.list_adjacent_components(&node), [adapter, ethernet, gpu]);
        engine.remove_departed_nodes(1);
        assert_eq!(engine.list_adjacent_components(&node).len(), usize::from(device.is_some()));
    }
}

#[test]
fn a_link_that_flaps_has_its_switch_port() {
    let mut engine = build_engine(Some("mlx5_1"));
    for sequence in 2..8 {
        let (subject, counter) = ("mlx5_1/1".into(), "link_downed".into());
        let events =
            vec![Event { kind: EventKind::Flap, subject, counter, count: 2, ..Event::default() }];
        let to = 600 * sequence as i64;
        engine.add_report(&Report {
            node: host(3),
            sequence,
            from: to - 10,
            to,
            events,
            ..Report::default()
        });
    }
    assert_eq!(engine.assess().suspects[0].components, [build_link("mlx5_1", Some(1), Some(13))]);
}
