//! The port numbers at both ends of a cable from a switch to an adapter.

use nodesleuth_proto::topology::HostCable;

use super::{DEVICES, Device, host};

/// `line` is a port of a switch, and `adapter` is the device at its other end.
pub(super) fn parse_cable(line: &str, adapter: &Device<'_>) -> Option<HostCable> {
    let (port, device_port) = match line.strip_prefix('[') {
        // `[3] "H-guid"[1](guid) # "description"`
        Some(rest) => (rest.split_once(']')?.0, rest.split_once("\"[")?.1.split_once(']')?.0),
        // `SW lid port 0xguid 4x NDR - CA lid port 0xguid ( 'one' - 'other' )`
        None => {
            let far_end = line.split_once(" - ")?.1;
            (line.split_whitespace().nth(2)?, far_end.split_whitespace().nth(2)?)
        }
    };
    // `HCA-1` is a number from a boot script, and not a kernel name.
    let is_kernel_name = |word: &&str| {
        !word.starts_with("hca") && DEVICES.iter().any(|prefix| word.starts_with(prefix))
    };
    let device = adapter.description.split_whitespace().nth(1).filter(is_kernel_name);
    Some(HostCable {
        port: port.parse().ok()?,
        node: host(adapter)?,
        device: device.map(str::to_owned),
        device_port: device_port.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::super::parse;

    #[test]
    fn both_output_formats_give_the_ports_and_the_device() {
        let blocks = "Switch\t36 \"S-00a1\"\t\t# \"leaf1\" enhanced port 0 lid 1 lmc 0\n\
            [3]\t\"H-00b1\"[1](b2) \t\t# \"gpu02 mlx5_1\" lid 5 4xNDR\n\
            [14][ext 2]\t\"H-00b3\"[2](b5) \t\t# \"gpu03 HCA-1\" lid 6 4xNDR\n\
            [36]\t\"S-00a2\"[7]\t\t# \"spine\" lid 2 4xNDR\n";
        let rows = "SW     1  3 0x00a1 4x NDR - CA     5  1 0x00b2 ( 'leaf1' - 'gpu02 mlx5_1' )\n\
            SW     1 14 0x00a1 4x NDR - CA     6  2 0x00b5 ( 'leaf1' - 'gpu03 HCA-1' )\n";
        for text in [blocks, rows] {
            let leaf = parse(text).remove(0);
            let cables: Vec<_> = (leaf.cables.iter())
                .map(|cable| (cable.port, &*cable.node, cable.device.as_deref(), cable.device_port))
                .collect();
            assert_eq!(cables, [(3, "gpu02", Some("mlx5_1"), 1), (14, "gpu03", None, 2)]);
        }
    }
}
