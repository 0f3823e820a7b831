//! The flight recorder: notices stalls, and saves each as an incident.

mod directory;
mod hook;
mod http;
mod own_cost;
mod saver;
mod store;
mod watcher;

pub use watcher::{Settings, run};
