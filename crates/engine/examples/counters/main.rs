//! Scores the engine on simulated nodes with agents, noisy networks and busy file servers.
//!
//! `cargo run --release -p nodesleuth-engine --example counters -- FIRST_SEED LAST_SEED NODES MINUTES`

mod cluster;
mod network;
mod trial;

use self::network::KINDS;

fn main() -> Result<(), std::num::ParseIntError> {
    let parse_argument =
        |index, default| std::env::args().nth(index).map_or(Ok(default), |text| text.parse());
    let (node_count, minutes) = (parse_argument(3, 1000)?, parse_argument(4, 240)?);
    let scores: Vec<_> = (parse_argument(1, 1)?..=parse_argument(2, 20)?)
        .map(|seed| trial::run_trial(node_count as usize, minutes as i64, &KINDS, seed))
        .collect();
    let faults = || scores.iter().flat_map(|score| &score.faults);
    for kind in KINDS.map(Some).into_iter().chain([None]) {
        let own = || faults().filter(|(fault, _)| kind.is_none_or(|kind| kind == fault.kind));
        let name = kind.map_or("All".to_owned(), |kind| format!("{kind:?}"));
        let named = own().filter(|(_, is_timely)| *is_timely).count();
        println!("{name:12} {named} of {} named by the second lost job", own().count());
    }
    let right: usize = scores.iter().map(|score| score.true_positives.len()).sum();
    let wrong: usize = scores.iter().map(|score| score.false_positives.len()).sum();
    println!("Called bad: {right} rightly, {wrong} wrongly");
    Ok(())
}
