//! The engine's results as users read them, with times in UTC.

use jiff::tz::TimeZone;
use nodesleuth_engine::Engine;
use nodesleuth_proto::history::{AttemptId, NodeId};
use nodesleuth_proto::verdict::Assessment;
use nodesleuth_render::Renderer;

pub trait RenderedEngine {
    fn render_assessment(&mut self) -> Assessment;
    fn render_observations(&self, node: NodeId, during: Option<AttemptId>) -> Vec<String>;
}

impl RenderedEngine for Engine {
    fn render_assessment(&mut self) -> Assessment {
        Renderer::new(TimeZone::UTC).render_assessment(self.assess())
    }

    fn render_observations(&self, node: NodeId, during: Option<AttemptId>) -> Vec<String> {
        Renderer::new(TimeZone::UTC).render_evidence_list(&self.list_observations(node, during))
    }
}
