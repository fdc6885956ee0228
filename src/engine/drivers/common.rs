//! What a backend and its drivers both use. Drivers know nothing else of their backend.

use parking_lot::Mutex;

use crate::config;
use crate::engine::models::ModelList;
use crate::plan::{Limits, RecentRequests};
use crate::store::Notes;

pub struct Common {
    /// The backend's.
    pub name: String,
    pub settings: config::Backend,
    pub warming: config::Warming,
    pub limits: Limits,
    pub notes: Notes,
    /// They are kept through an outage, and through our own restart.
    pub models: Mutex<ModelList>,
    pub recent: Mutex<RecentRequests>,
}
