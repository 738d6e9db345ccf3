//! Describes where a command starts.

use std::path::Path;

use toki_model::Environment;

/// The folder and the variables with which a command starts.
#[derive(Clone, Copy, Debug)]
pub struct StartingPoint<'a> {
    /// The absolute path of the folder.
    pub directory: &'a Path,
    /// The variables that the command has on this machine.
    pub environment: &'a Environment,
    /// The variables that its request declares, which override those.
    pub declared: &'a Environment,
}
