//! The rules. Each module turns a [`NodeContext`] into issues.

pub mod events;
pub mod limits;
pub mod links;
mod settings;

use crate::context::NodeContext;
use crate::issue::HealthIssue;

/// The issues that follow from the node's facts and limits.
pub fn find_fact_issues(context: &NodeContext<'_>) -> Vec<HealthIssue> {
    let rules = [links::find_issues, limits::find_issues, settings::find_issues];
    rules.iter().flat_map(|rule| rule(context)).collect()
}

/// All issues, the strongest first.
pub fn find_issues(context: &NodeContext<'_>) -> Vec<HealthIssue> {
    let mut issues = find_fact_issues(context);
    issues.extend(events::find_issues(context));
    issues.sort_by(|left, right| right.get_capped_odds().total_cmp(&left.get_capped_odds()));
    issues
}
