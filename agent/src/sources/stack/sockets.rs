//! TCP sockets, the memory that they hold, and the ports that they may use.

use super::Level;
use crate::attribute::Attribute;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};
use crate::sources::{Kind, Opened, Source, SourceError};

pub static KIND: Kind = Kind { name: "sockets", pace: 1, devices: None, open };

const MEMORY_SETTING: &str = "net.ipv4.tcp_mem";
const PORTS_SETTING: &str = "net.ipv4.ip_local_port_range";

static SOCKETS: Metric =
    Metric::gauge("tcp_sockets", "TCP sockets, by the kernel's word for their state.");
static MEMORY: Metric = Metric::gauge("tcp_memory_bytes", "Memory that TCP's buffers hold.");
static MOST_MEMORY: Metric = Metric::gauge("tcp_max_memory_bytes", "The most that they may hold.");
static PORTS: Metric = Metric::gauge("tcp_local_ports", "Ports that outgoing connections may use.");
static PORTS_USED: Metric = Metric::gauge(
    "tcp_local_ports_used",
    "An upper bound: sockets that are open or in TIME_WAIT, some of which share a port.",
);

struct Sockets {
    sockstat: Attribute,
    most_memory: Attribute,
    port_range: Attribute,
    states: [(&'static str, Labels); 4],
    memory_level: Level,
    port_level: Level,
}

fn open(host: &Host, _: &str) -> Opened {
    Ok(Box::new(Sockets {
        sockstat: host.attribute("proc/net/sockstat")?,
        most_memory: Attribute::new(host.sysctl(MEMORY_SETTING)),
        port_range: Attribute::new(host.sysctl(PORTS_SETTING)),
        states: ["inuse", "orphan", "tw", "alloc"]
            .map(|word| (word, Labels::new(&[("state", word)]))),
        memory_level: Level::default(),
        port_level: Level::default(),
    }))
}

impl Source for Sockets {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        let none = Labels::default();
        let page = rustix::param::page_size() as f64;
        let (pages, ports) = self.sockstat.require(|text| {
            let line = text.lines().find(|line| line.starts_with("TCP:")).unwrap_or_default();
            let value = |name: &str| {
                line.split_ascii_whitespace()
                    .skip_while(|word| *word != name)
                    .nth(1)?
                    .parse::<u64>()
                    .ok()
            };
            for (state, labels) in &self.states {
                value(state)
                    .into_iter()
                    .for_each(|count| out.sample(&SOCKETS, labels, count as f64));
            }
            let ports = value("inuse").zip(value("tw"));
            (value("mem"), ports.map(|(open, waiting)| open.saturating_add(waiting)))
        })?;
        let field =
            |text: &str, place| text.split_ascii_whitespace().nth(place)?.parse::<u64>().ok();
        if let Some(pages) = pages {
            out.sample(&MEMORY, &none, pages as f64 * page);
            if let Some(most) = self.most_memory.parse(|text| field(text, 2)) {
                out.sample(&MOST_MEMORY, &none, most as f64 * page);
                self.memory_level.check(pages, most, MEMORY_SETTING, out);
            }
        }
        let range = self.port_range.parse(|text| field(text, 1)?.checked_sub(field(text, 0)?));
        if let Some((ports, range)) = ports.zip(range) {
            out.sample(&PORTS_USED, &none, ports as f64);
            out.sample(&PORTS, &none, range as f64 + 1.0);
            self.port_level.check(ports, range, PORTS_SETTING, out);
        }
        Ok(())
    }
}
