//! Failure rates of groups of jobs, with each user's weight capped.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use nodesleuth_proto::history::EMPTY;
use nodesleuth_proto::verdict::Tally;

use super::RecentJob;
use crate::params::PATTERNS;

/// An elevated rate needs this many failures.
const MIN_FAILURES: usize = 10;
/// With fewer failing users, the rate must also be elevated over the same users' other jobs.
const MIN_FAILING_USERS: usize = 5;

#[derive(Default, Clone, Copy)]
pub struct FailureRate {
    /// Unweighted.
    pub tally: Tally,
    weighted_failures: f64,
    weighted_jobs: f64,
}

impl FailureRate {
    /// Returns the rate of each group, sorted by group.
    pub fn compute_by_group<'a, K: Copy + Ord + Hash>(
        jobs: impl Iterator<Item = (K, &'a RecentJob)>,
    ) -> Vec<(K, Self)> {
        let mut counts_by_user: HashMap<_, [usize; 2]> = HashMap::default();
        for (group, job) in jobs {
            let [failed, jobs] = counts_by_user.entry((group, job.user)).or_default();
            (*failed, *jobs) = (*failed + usize::from(job.has_failed()), *jobs + 1);
        }
        // Sorted, so that the floating-point sums do not depend on the hash order.
        let mut counts: Vec<_> =
            counts_by_user.into_iter().map(|((group, _), counts)| (group, counts)).collect();
        counts.sort_unstable();
        let to_rate = |&(_, [failed, jobs]): &(K, [usize; 2])| {
            let weight = (PATTERNS.max_job_weight_per_user / jobs as f64).min(1.0);
            Self {
                tally: Tally { failed, jobs },
                weighted_failures: weight * failed as f64,
                weighted_jobs: weight * jobs as f64,
            }
        };
        let groups = counts.chunk_by(|left, right| left.0 == right.0);
        groups.map(|users| (users[0].0, users.iter().map(to_rate).sum())).collect()
    }

    pub fn get_share(&self) -> f64 {
        self.weighted_failures / self.weighted_jobs.max(f64::MIN_POSITIVE)
    }

    pub fn compute_log_likelihood(&self, failure_probability: f64) -> f64 {
        let probability = failure_probability.clamp(1e-6, 1.0 - 1e-6);
        self.weighted_failures * probability.ln()
            + (self.weighted_jobs - self.weighted_failures) * (1.0 - probability).ln()
    }

    pub fn compute_max_log_likelihood(&self) -> f64 {
        self.compute_log_likelihood(self.get_share())
    }

    /// Whether this rate is higher by a relevant margin, and by a likelihood-ratio test.
    pub fn is_elevated_over(&self, other: &Self) -> bool {
        let pooled_share = [*self, *other].into_iter().sum::<Self>().get_share();
        let log_ratio = self.compute_max_log_likelihood() + other.compute_max_log_likelihood()
            - self.compute_log_likelihood(pooled_share)
            - other.compute_log_likelihood(pooled_share);
        self.tally.failed >= MIN_FAILURES
            && self.get_share() >= PATTERNS.min_rate_factor * other.get_share()
            && self.get_share() >= other.get_share() + PATTERNS.min_rate_difference
            && log_ratio >= PATTERNS.min_rate_log_ratio
    }
}

/// Takes each job with whether it is in the tested group. Returns the rates of that group and of
/// the other jobs, if the first is elevated.
pub fn find_elevated_rate<'a>(
    jobs: impl Iterator<Item = (bool, &'a RecentJob)>,
) -> Option<(FailureRate, FailureRate)> {
    match FailureRate::compute_by_group(jobs)[..] {
        [(_, others), (_, group)] if group.is_elevated_over(&others) => Some((group, others)),
        _ => None,
    }
}

/// Returns the number of named users with a failure in the tested group, or `None` if the
/// difference between the groups may be one between a few users' programs.
pub fn count_failing_users<'a>(
    jobs: impl Iterator<Item = (bool, &'a RecentJob)> + Clone,
) -> Option<usize> {
    let failures = jobs.clone().filter(|&(is_in_group, job)| is_in_group && job.has_failed());
    let failing_users: HashSet<_> = failures.map(|(_, job)| job.user).collect();
    let has_same_user_contrast = || {
        let controls = jobs.clone().filter(|&(is_in_group, _)| !is_in_group);
        let control_users: HashSet<_> = controls.map(|(_, job)| job.user).collect();
        let matched_jobs = jobs.clone().filter(|(_, job)| {
            failing_users.contains(&job.user) && control_users.contains(&job.user)
        });
        find_elevated_rate(matched_jobs).is_some()
    };
    (failing_users.len() >= MIN_FAILING_USERS || has_same_user_contrast())
        .then(|| failing_users.iter().filter(|&&user| user != EMPTY).count())
}

impl std::iter::Sum for FailureRate {
    fn sum<I: Iterator<Item = Self>>(rates: I) -> Self {
        rates.fold(Self::default(), |sum, rate| Self {
            tally: Tally {
                failed: sum.tally.failed + rate.tally.failed,
                jobs: sum.tally.jobs + rate.tally.jobs,
            },
            weighted_failures: sum.weighted_failures + rate.weighted_failures,
            weighted_jobs: sum.weighted_jobs + rate.weighted_jobs,
        })
    }
}
