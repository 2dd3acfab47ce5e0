use nodesleuth_proto::topology::TopologyUnit::{Block, Ring, Switch, Torus};
use nodesleuth_schedulers::topology;

/// Each switch as `name: nodes / switches`.
fn switches(text: &str) -> Vec<String> {
    let switches = topology::read(text.as_bytes()).unwrap().switches.into_iter();
    switches
        .map(|s| format!("{}: {} / {}", s.name, s.nodes.join(" "), s.switches.join(" ")))
        .collect()
}

const TREE: [&str; 3] = ["leaf1: n1 n2 / ", "leaf2: n3 / ", "spine:  / leaf1 leaf2"];

pub const CONF: &str = "# two racks
SwitchName=leaf1 Nodes=n1,\\
  n2 LinkSpeed=100 # the old one
switchname = leaf2   NODES=\"n3\"\r
SwitchName=spine Switches=leaf[1-2]";

pub const YAML: &str = "---
- topology: blocks
  cluster_default: true
  block:
    blocks: [{block: b1, nodes: 'n[1-3]'}]
- topology: cables
  tree:
    switches:
      - switch: leaf1
        nodes: n[1-2]
      - switch: leaf2
        nodes: n3
      - switch: spine
        children: leaf[1-2]
- topology: none
  flat: true
";

pub const FABRIC: &str = r#"# Topology file
Switch	36 "S-01"		# "MF0;leaf1:MQM8700/U1" enhanced port 0 lid 1 lmc 0
[1]	"H-a1"[1](a1) 		# "n1 mlx5_0" lid 11 4xHDR
[2]	"H-a2"[1](a2) 		# "n1 mlx5_1" lid 12 4xHDR
[3]	"H-a3"[1](a3) 		# "n2 HCA-1" lid 13 4xHDR
[9]	"S-03"[1]		# "spine" lid 3 4xHDR

Switch	36 "S-02"		# "MF0;leaf2:MQM8700/U1" enhanced port 0 lid 2 lmc 0
[1]	"H-a4"[1](a4) 		# "n3" lid 14 4xHDR
[9]	"S-03"[2]		# "spine" lid 3 4xHDR

Switch	36 "S-03"		# "spine" enhanced port 0 lid 3 lmc 0
[1]	"S-01"[9]		# "MF0;leaf1:MQM8700/U1" lid 1 4xHDR
[2]	"S-02"[9]		# "MF0;leaf2:MQM8700/U1" lid 2 4xHDR
[41]	"H-a5"[1](a5) 		# "Mellanox Technologies Aggregation Node" lid 15 4xHDR

Ca	1 "H-a1"		# "n1 mlx5_0"
[1](a1) 	"S-01"[1]		# lid 11 lmc 0 "MF0;leaf1:MQM8700/U1" lid 1 4xHDR
"#;

#[test]
fn every_format_gives_the_same_tree() {
    let shown = "SwitchName=leaf1 Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=leaf2 Level=0 LinkSpeed=1 Nodes=n3 Switches=(null)
SwitchName=spine Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=leaf[1-2]";
    let ports = "CA    11  1 0xa1 4x HDR - SW     1  1 0x01 ( 'n1 mlx5_0' - 'leaf1' )
SW     1  1 0x01 4x HDR - CA    11  1 0xa1 ( 'leaf1' - 'n1 mlx5_0' )
SW     1  3 0x01 4x HDR - CA    13  1 0xa3 ( 'leaf1' - 'n2 HCA-1' )
SW     1  4 0x01 4x SDR                    'leaf1'
SW     2  1 0x02 4x HDR - CA    14  1 0xa4 ( 'leaf2' - 'n3 HCA-1' )
SW     3  1 0x03 4x HDR - SW     1  9 0x01 ( 'spine' - 'leaf1' )
SW     3  2 0x03 4x HDR - SW     2  9 0x02 ( 'spine' - 'leaf2' )";
    for text in [CONF, shown, YAML, FABRIC, ports] {
        assert_eq!(switches(text), TREE, "{text}");
    }
}

#[test]
fn blocks_stand_in_for_leaves() {
    assert_eq!(switches("BlockName=b1 Nodes=n[1-2]\nBlockSizes=2"), ["b1: n1 n2 / "]);
    assert_eq!(switches(YAML.split("- topology: cables").next().unwrap()), ["b1: n1 n2 n3 / "]);
}

#[test]
fn devices_without_names_of_their_own_keep_their_guids() {
    let fabric =
        FABRIC.replace("leaf2", "leaf1").replace("\"n3\"", "\"MT4123 ConnectX6 Mellanox\"");
    assert_eq!(switches(&fabric), ["S-01: n1 n2 / ", "S-02: H-a4 / ", "spine:  / S-01 S-02"]);
}

#[test]
fn mistakes_are_named_with_their_place() {
    let endless = "SwitchName=s Nodes=n[1-200000]\n".repeat(30);
    for (text, message) in [
        ("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n[2-", "line 2: the host list has a malformed"),
        ("Nodes=n1", "line 1: the switch has no name"),
        (&endless, "line 21: the file names more than"),
        ("- topology: t\n  tree: 3", "topology.yaml: "),
        ("JobID|State", "it describes no switches"),
    ] {
        let error = topology::read(text.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn blocks_rings_and_tori_keep_their_unit() {
    for (text, expected_name, expected_unit) in [
        ("SwitchName=s Nodes=n[1-4]", "s", Switch),
        ("BlockName=b1 BlockIndex=0 Nodes=n[1-4] BlockSize=4", "b1", Block),
        ("AggregatedBlock=b[1-2] BlockIndex=2 Nodes=n[1-4] BlockSize=4", "b[1-2]", Block),
        ("RingName=r1 RingIndex=0 Nodes=n[1-4]", "r1", Ring),
        ("TorusName=t1 Dims=2x2x1 Nodes=n[1-4]", "t1", Torus),
        ("- topology: t\n  block:\n    blocks: [{block: b1, nodes: 'n[1-4]'}]", "b1", Block),
    ] {
        let entry = topology::read(text.as_bytes()).unwrap().switches.remove(0);
        assert_eq!(
            (&*entry.name, entry.unit, entry.nodes.len()),
            (expected_name, expected_unit, 4)
        );
    }
}

#[test]
fn the_host_is_the_first_word_of_any_description_but_a_factory_one() {
    for (description, expected_host) in [
        ("n3  MT4119 ConnectX5", "n3"),
        ("n3 Mellanox Technologies", "n3"),
        ("n3:mlx5_0", "n3"),
        ("intel03 mlx5_0", "intel03"),
        ("MT4119 ConnectX5   Mellanox Technologies", "H-a4"),
        ("QLogic Infiniband HCA", "H-a4"),
        ("localhost mlx5_0", "H-a4"),
    ] {
        let fabric = FABRIC.replace("\"n3\"", &format!("\"{description}\""));
        assert_eq!(switches(&fabric)[1], format!("leaf2: {expected_host} / "));
    }
}
