//! Packets that the CPUs took from the adapters, and those that they had no room or time for.

use nodesleuth_proto::report::EventKind;

use super::column_sum;
use crate::attribute::Attribute;
use crate::counter::Counter;
use crate::host::Host;
use crate::reading::{Labels, Metric, Reading};
use crate::sources::{Kind, Opened, Source, SourceError};

pub static KIND: Kind = Kind { name: "softnet", pace: 1, devices: None, open };

static PROCESSED: Metric = Metric::counter("softnet_processed_total", "Packets taken in.");
static DROPPED: Metric =
    Metric::counter("softnet_dropped_total", "Packets that found the backlog full.");
static SQUEEZED: Metric =
    Metric::counter("softnet_squeezed_total", "Times that a CPU's budget ran out with work left.");

struct Softnet {
    file: Attribute,
    /// The first three columns. The number of later ones varies.
    columns: [Counter; 3],
}

fn open(host: &Host, _: &str) -> Opened {
    let counter = |metric| Counter::new(metric, Labels::default());
    let dropped = counter(&DROPPED).watch(Some(EventKind::Overflow), "", "softnet_dropped");
    let columns = [counter(&PROCESSED), dropped, counter(&SQUEEZED)];
    Ok(Box::new(Softnet { file: host.attribute("proc/net/softnet_stat")?, columns }))
}

impl Source for Softnet {
    fn read(&mut self, _: &Host, out: &mut Reading) -> Result<(), SourceError> {
        self.file.require(|text| {
            for (column, counter) in self.columns.iter().enumerate() {
                column_sum(text.lines(), column)
                    .into_iter()
                    .for_each(|sum| counter.record(sum, out));
            }
        })
    }
}
