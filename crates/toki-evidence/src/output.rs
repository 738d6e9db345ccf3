//! Tools for output that arrives in arbitrary chunks.

mod excerpt;
mod gate;
mod lines;
mod seeker;

pub(crate) use self::{
    excerpt::{Excerpt, Scrubber},
    gate::{Gate, Passage},
    lines::{Lines, plain},
    seeker::{Piece, Seeker},
};
