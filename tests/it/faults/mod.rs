//! Real processes, really killed: whatever happens, a command runs at most once and its request ends.
