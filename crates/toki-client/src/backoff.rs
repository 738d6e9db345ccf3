//! Exponential backoff between attempts to reach a coordinator.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(50);
/// The longest pause. It is well below the time for which a restarted coordinator counts absent
/// workers as connected.
const LONGEST: Duration = Duration::from_secs(2);

/// A pause that doubles up to a limit, with jitter so that a fleet does not reconnect all at once.
#[derive(Clone, Copy, Debug)]
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST)
    }
}

impl Backoff {
    /// Returns how long to wait before the next attempt, and lengthens the pause after it.
    pub fn next_pause(&mut self) -> Duration {
        let [jitter] = crate::random();
        let pause = self.0.mul_f32(0.5 + f32::from(jitter) / 512.0);
        self.0 = (self.0 * 2).min(LONGEST);
        pause
    }
}
