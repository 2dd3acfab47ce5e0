//! Whether large jobs fail more often than their node count explains, and from which size on.

use std::collections::BTreeMap;

use nodesleuth_proto::evidence::outcomes::{OutcomePattern, SizeEffect};

use super::RecentJob;
use super::failure_rate::{FailureRate, count_failing_users};
use crate::params::PATTERNS;

/// Gives bins that are about a fifth wide.
const BINS_PER_DOUBLING: f64 = 4.0;

/// Faults explain a size effect only if this many large jobs without one are there to compare.
const MIN_UNEXPOSED_JOBS: usize = 20;

struct SizeBin {
    min_node_count: usize,
    rate: FailureRate,
}

/// Attributes the effect to faults only if the assessment `has_suspects` to show for it.
pub fn find_size_effect(jobs: &[RecentJob], has_suspects: bool) -> Option<OutcomePattern> {
    let jobs = jobs.iter().filter(|job| !job.is_censored);
    let build_pattern = |effect, small: &[SizeBin], large: &[SizeBin]| {
        let min_node_count = large[0].min_node_count;
        let includes_exposed = matches!(effect, SizeEffect::FaultExposure { .. });
        let compared_jobs = (jobs.clone())
            .filter(|job| includes_exposed || !job.is_exposed_to_fault)
            .map(|job| (job.node_count >= min_node_count, job));
        Some(OutcomePattern::JobSize {
            effect,
            min_node_count,
            large_jobs: sum_bins(large).tally,
            small_jobs: sum_bins(small).tally,
            user_count: count_failing_users(compared_jobs)?,
        })
    };
    let unexposed = build_bins(jobs.clone().filter(|job| !job.is_exposed_to_fault));
    if let Some(split_index) = find_change_point(&unexposed) {
        let (small, large) = unexposed.split_at(split_index);
        let threshold_fit = fit_per_node_risk(small)
            + sum_bins(large).compute_max_log_likelihood().max(fit_per_node_risk(large));
        // With only two sizes, a risk that each node adds fits any increase.
        let is_threshold =
            threshold_fit - fit_per_node_risk(&unexposed) >= PATTERNS.min_size_threshold_log_ratio;
        let effect = if is_threshold { SizeEffect::Threshold } else { SizeEffect::PerNodeRisk };
        return build_pattern(effect, small, large);
    }
    if !has_suspects {
        return None;
    }
    let all = build_bins(jobs.clone());
    let (small, large) = all.split_at(find_change_point(&all)?);
    let first_large = unexposed.partition_point(|bin| bin.min_node_count < large[0].min_node_count);
    let unexposed_large = sum_bins(&unexposed[first_large..]);
    let compute_excess = |rate: FailureRate| rate.get_share() - sum_bins(small).get_share();
    if unexposed_large.tally.jobs < MIN_UNEXPOSED_JOBS
        || 2.0 * compute_excess(unexposed_large) > compute_excess(sum_bins(large))
    {
        return None;
    }
    let effect = SizeEffect::FaultExposure { unexposed_large_jobs: unexposed_large.tally };
    build_pattern(effect, small, large)
}

fn build_bins<'a>(jobs: impl Iterator<Item = &'a RecentJob>) -> Vec<SizeBin> {
    let mut min_node_counts = BTreeMap::new();
    let binned_jobs = jobs.map(|job| {
        let node_count = job.node_count;
        let bin = ((node_count as f64).log2() * BINS_PER_DOUBLING) as u32;
        let min_node_count = min_node_counts.entry(bin).or_insert(node_count);
        *min_node_count = node_count.min(*min_node_count);
        (bin, job)
    });
    let rates = FailureRate::compute_by_group(binned_jobs);
    rates
        .into_iter()
        .map(|(bin, rate)| SizeBin { min_node_count: min_node_counts[&bin], rate })
        .collect()
}

fn sum_bins(bins: &[SizeBin]) -> FailureRate {
    bins.iter().map(|bin| bin.rate).sum()
}

/// The index of the bin from which on the failure rate is elevated, by maximum likelihood.
fn find_change_point(bins: &[SizeBin]) -> Option<usize> {
    let splits =
        (1..bins.len()).map(|index| (index, sum_bins(&bins[..index]), sum_bins(&bins[index..])));
    (splits.filter(|(_, small, large)| large.is_elevated_over(small)))
        .map(|(index, small, large)| {
            (index, small.compute_max_log_likelihood() + large.compute_max_log_likelihood())
        })
        .max_by(|left, right| left.1.total_cmp(&right.1))
        .map(|(index, _)| index)
}

/// The maximum log likelihood, by grid search, of a base risk plus a risk that each node adds.
fn fit_per_node_risk(bins: &[SizeBin]) -> f64 {
    let build_grid = |max: f64, step_count: i32| {
        (0..step_count).map(move |step| max * 0.85_f64.powi(step)).chain([0.0])
    };
    let compute_fit = |base_risk: f64, node_risk: f64| {
        let predict = |bin: &SizeBin| {
            1.0 - (1.0 - base_risk) * (-node_risk * bin.min_node_count as f64).exp()
        };
        bins.iter().map(|bin| bin.rate.compute_log_likelihood(predict(bin))).sum::<f64>()
    };
    build_grid(0.95, 40)
        .flat_map(|base_risk| {
            build_grid(0.5, 70).map(move |node_risk| compute_fit(base_risk, node_risk))
        })
        .fold(f64::MIN, f64::max)
}
