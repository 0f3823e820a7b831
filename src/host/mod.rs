//! This host: what /proc and /sys say of it, and work on its files that may hang.

// Without tracing, only the writing of files is used.
#![cfg_attr(not(feature = "record"), allow(dead_code))]

pub mod atomic_file;
pub mod cgroups;
#[cfg(feature = "record")]
pub mod cpu_time;
pub mod descriptor;
#[cfg(feature = "record")]
pub mod evidence;
pub mod helper;
pub mod mounts;
pub mod owners;
#[cfg(feature = "record")]
pub mod signals;
pub mod sleepers;
pub mod system;
pub mod text;
pub mod user_memory;
