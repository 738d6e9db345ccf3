//! The ways in which a worker's build output moves between two steps.

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// The next run is another checkout's, so it shares or clones the workspace.
    NewCheckout,
    /// The last run's output is made a seed, and all workspaces are deleted.
    Download,
    Reboot,
    /// The fixed path is turned off for one run.
    RealPath,
}

/// The choice of a move for each step.
pub(super) struct Moves(pub(super) Rng);

impl Moves {
    /// Even a short history has every move: each comes once in the first steps.
    pub(super) fn next(&mut self, step: u64) -> Option<Move> {
        use Move::{Download, NewCheckout, RealPath, Reboot};
        match step {
            1 | 2 => None,
            3..=6 => Some([NewCheckout, Download, Reboot, RealPath][step as usize - 3]),
            _ => match self.0.u8(..64) {
                0..8 => Some(NewCheckout),
                8..12 => Some(Download),
                12..14 => Some(Reboot),
                14 => Some(RealPath),
                _ => None,
            },
        }
    }
}
