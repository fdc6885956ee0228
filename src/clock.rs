//! The one place that reads the time of day. The pure modules take the time as an argument.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A length of time, or a moment counted from the Unix epoch.
pub type Seconds = f64;

/// Wall-clock time, because a monotonic clock stands still while the machine is suspended.
pub fn now() -> Seconds {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0.0, |since| since.as_secs_f64())
}

/// Waits until the wall clock reaches `moment`; for `None`, for ever.
pub async fn sleep_until(moment: Option<Seconds>) {
    /// Timers also stand still in a suspend, so a long wait looks at the wall clock this often.
    const LONGEST_NAP: Seconds = 20.0;

    let Some(moment) = moment else { return std::future::pending().await };
    while let left @ 0.0.. = moment - now() {
        tokio::time::sleep(Duration::from_secs_f64(left.min(LONGEST_NAP))).await;
    }
}
