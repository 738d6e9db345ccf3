//! Which request goes next, and to which of the workers that could take it.

mod nearness;

pub use self::nearness::*;
