//! Which request goes next, and to which of the workers that could take it.
//!
//! [`Share`] orders the queue. [`Roster`] finds the idle worker of the greatest [`Nearness`], and if
//! that one is cold, [`Line`] says whether to wait for a warm one.

mod nearness;
mod patience;
mod roster;
mod turns;

pub use self::{nearness::*, patience::*, roster::*, turns::*};

#[cfg(test)]
mod example {
    use crate::{Command, Needs, Request, Source};

    pub(super) fn needs() -> Needs {
        let source =
            Source::Git(crate::GitSource::new("a".repeat(40).parse().unwrap(), None, true));
        let command = Command::new("cargo", ["test"]);
        Request::new("shop".parse().unwrap(), source, command).admit().unwrap()
    }
}
