//! Tests of the repository's structure. They read its sources and manifests, and build nothing.

#![cfg(test)]

mod circles;
mod code_map;
mod licences;
mod modules;
mod packages;
