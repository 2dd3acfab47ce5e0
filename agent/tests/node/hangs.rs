//! A source that hangs or fails holds up no other.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use nodesleuth_agent::host::Host;
use nodesleuth_agent::reading::Reading;
use nodesleuth_agent::report::Outbox;
use nodesleuth_agent::sampler::Sampler;
use nodesleuth_agent::sources::{KINDS, Kind, Source, SourceError};

use crate::tree::Tree;

static HANGS: AtomicU32 = AtomicU32::new(0);
static FAILURES: AtomicU32 = AtomicU32::new(0);

static BROKEN: Kind = Kind {
    name: "broken",
    pace: 1,
    devices: Some(|_| vec!["hangs".into(), "fails".into()]),
    open: |_, device| Ok(Box::new(Broken(device == "hangs"))),
};

struct Broken(bool);

impl Source for Broken {
    fn read(&mut self, _: &Host, _: &mut Reading) -> Result<(), SourceError> {
        if self.0 {
            HANGS.fetch_add(1, Relaxed);
            std::thread::sleep(Duration::MAX);
        }
        FAILURES.fetch_add(1, Relaxed);
        Err(rustix::io::Errno::INVAL.into())
    }
}

#[test]
fn a_hung_read_is_passed_by_and_a_failing_one_backs_off() {
    let tree = Tree::with_infiniband();
    let kinds = [&[&BROKEN], KINDS].concat();
    let interval = Duration::from_millis(20);
    let sampler =
        Sampler::start_with(Host::new(tree.root(), Vec::new()), interval, kinds, Outbox::default());
    let began = std::time::Instant::now();
    sampler.wait_for_sweeps(100);
    let (facts, failures) = (sampler.facts(), FAILURES.load(Relaxed));
    assert_eq!(facts.unread, ["broken hangs", "broken fails"]);
    assert_eq!(facts.links[0].name, "mlx5_0/1");
    assert_eq!(HANGS.load(Relaxed), 1);
    let intervals = began.elapsed().div_duration_f64(interval) as u32;
    assert!(failures <= 10 + intervals / 64, "{failures} tries in {intervals} intervals");
}
