//! Reads text that other tools wrote.

pub mod paste;
