mod diagnostics;
mod doctests;
mod fixture;
mod nextest;
mod node;
#[cfg(unix)]
mod runners;
mod transparency;
mod verdicts;
