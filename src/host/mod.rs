//! This host: what /proc and /sys say of it, and work on its files that may hang.

pub mod atomic_file;
#[cfg(feature = "record")]
pub mod cgroups;
pub mod descriptor;
pub mod helper;
#[cfg(feature = "record")]
pub mod mounts;
pub mod owners;
#[cfg(feature = "record")]
pub mod signals;
#[cfg(feature = "record")]
pub mod sleepers;
#[cfg(feature = "record")]
pub mod system;
#[cfg(feature = "record")]
pub mod text;
#[cfg(feature = "record")]
pub mod user_stack;
