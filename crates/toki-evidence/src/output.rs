//! Tools for output that arrives in arbitrary chunks.

mod excerpt;
mod finder;
mod line_matcher;
mod lines;

pub(crate) use self::{
    excerpt::{Excerpt, Redactor},
    finder::{Finder, Piece},
    line_matcher::{Line, LineMatcher},
    lines::{Lines, plain},
};
