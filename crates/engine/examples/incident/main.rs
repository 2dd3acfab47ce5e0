//! Times assessments before and during two cluster-wide incidents, and scores their verdicts.
//!
//! `RAYON_NUM_THREADS=1 cargo run --release -p nodesleuth-engine --example incident -- NODE_COUNT`

mod scenario;

use std::time::Instant;

use nodesleuth_proto::verdict::Verdict;

use self::scenario::{Incident, IncidentCluster, ROUND_COUNT};

fn main() -> Result<(), std::num::ParseIntError> {
    let node_count = std::env::args().nth(1).map_or(Ok(2000), |text| text.parse())?;
    for incident in [Incident::Fabric, Incident::Senders] {
        let mut cluster = IncidentCluster::new(node_count, incident);
        println!("{incident:?}: {} of {node_count} nodes are faulty", cluster.count_faulty_nodes());
        for round in 0..ROUND_COUNT {
            let started_at = Instant::now();
            cluster.run_round(round);
            let ingestion_time = started_at.elapsed();
            let analysis = cluster.engine.assess();
            let assessment_time = started_at.elapsed() - ingestion_time;
            let bad = analysis.suspects.iter().filter(|suspect| suspect.verdict == Verdict::Bad);
            let names: Vec<_> = bad.map(|suspect| suspect.name.as_str()).collect();
            let (true_count, false_count) = cluster.count_matches(&names);
            println!(
                "  round {round}: ingested in {ingestion_time:.0?}, assessed in \
                 {assessment_time:.0?}; bad: {true_count} true, {false_count} false; {} suspects, \
                 {} findings",
                analysis.suspects.len(),
                analysis.patterns.len()
            );
        }
    }
    Ok(())
}
