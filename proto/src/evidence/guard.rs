//! The named policies that limit a verdict.

use serde::{Deserialize, Serialize};

/// A guard applies to the suspect.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum GuardEvidence {
    Guard {
        name: Guard,
        /// For `single_user` and `user_output_only`, if the history names the user.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        user: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    /// The verdict rests on one user's jobs, and a user can make jobs fail at will.
    SingleUser,
    /// The verdict rests on what one user's jobs printed.
    UserOutputOnly,
    /// One reporter accuses another node.
    SingleReporter,
    /// Too few comparable paths or jobs were healthy to rule out a fault that all nodes share.
    NoControls,
    /// The contrast with matched controls would not convince by itself.
    WeakContrast,
    /// Many components show the same symptom at once.
    CommonMode,
    /// A planned reboot or power-off would look the same.
    Maintenance,
}
