//! The sources of fault signals. To add one, implement [`Detector`] and list it in the registry.

use std::ops::RangeInclusive;

use foldhash::HashSet;
use nodesleuth_proto::evidence::Evidence;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::report::Report;
use nodesleuth_proto::{Time, TimeMap};

use crate::component::ComponentId;
use crate::inventory::Inventory;
use crate::signal::DetectorOutput;

/// Its state is stored in checkpoints, so it also implements `Default` and serde's traits.
pub trait Detector {
    /// Receives each report once. Only one node's reports are in order.
    fn ingest_report(&mut self, inventory: &mut Inventory, node: NodeId, report: &Report);

    /// Returns when components last passed an active test that they had failed. In each assessment
    /// it is called before any detector's [`Self::detect_faults`].
    fn find_recoveries(&mut self, _inventory: &Inventory) -> Vec<(ComponentId, Time)> {
        Vec::new()
    }

    /// Precedes [`Self::detect_faults`]. Queries wait for it, so it handles only what has changed.
    fn update_indexes(&mut self) {}

    /// Runs concurrently with queries.
    fn detect_faults(&self, inventory: &Inventory) -> DetectorOutput;

    /// Frees all state on `nodes`, which have left the cluster. `inventory` still knows them.
    fn remove_nodes(&mut self, inventory: &Inventory, nodes: &HashSet<NodeId>);

    /// See [`Engine::remap_times`](crate::Engine::remap_times).
    fn remap_times(&mut self, map_time: TimeMap<'_>);

    /// Returns what is known of `node`, whether or not it is a suspect; with `during`, only what is
    /// relevant to that time.
    fn list_observations(
        &self,
        inventory: &Inventory,
        node: NodeId,
        during: Option<RangeInclusive<Time>>,
    ) -> Vec<Evidence>;
}

/// Declares each detector's module, and the structs that hold their state.
macro_rules! register_detectors {
    ($($(#[$condition:meta])* $checkpoint_key:literal => $module:ident::$detector:ident,)*) => {
        $($(#[$condition])* pub mod $module;)*

        #[derive(Default)]
        pub struct Detectors {
            $($(#[$condition])* pub $module: $module::$detector,)*
        }

        impl Detectors {
            pub fn iter(&self) -> impl Iterator<Item = &dyn Detector> {
                [$($(#[$condition])* { &self.$module as &dyn Detector },)*].into_iter()
            }

            pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut dyn Detector> {
                [$($(#[$condition])* { &mut self.$module as &mut dyn Detector },)*].into_iter()
            }

            /// Writes one map entry for each detector.
            pub fn serialize_entries<M: serde::ser::SerializeMap>(
                &self,
                map: &mut M,
            ) -> Result<(), M::Error> {
                $($(#[$condition])* map.serialize_entry($checkpoint_key, &self.$module)?;)*
                Ok(())
            }

            /// Reads the value of `key` into its detector. An unknown key's value is skipped.
            pub fn deserialize_value<'de, M: serde::de::MapAccess<'de>>(
                &mut self,
                key: &str,
                map: &mut M,
            ) -> Result<(), M::Error> {
                match key {
                    $($(#[$condition])* $checkpoint_key => self.$module = map.next_value()?,)*
                    _ => _ = map.next_value::<serde::de::IgnoredAny>()?,
                }
                Ok(())
            }
        }
    };
}

// Evidence is shown in this order. The keys are stored, and must never change.
register_detectors! {
    "traffic" => tcp_loss::TcpLossDetector,
    "probes" => probes::ProbeDetector,
    "health" => health::HealthDetector,
    "crashes" => crashes::CrashDetector,
    #[cfg(test)] "example" => example::ExampleDetector,
}
