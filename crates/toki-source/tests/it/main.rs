//! Takes snapshots of real repositories, sends them to a store, and looks at what a worker gets.

mod fixture;
mod working_tree;
