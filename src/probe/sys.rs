//! The only unsafe code: the skeleton, casts of its types and access to its shared memory.

#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

#[allow(clippy::all)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/offwake.skel.rs"));
}

pub use skeleton::{OffwakeSkel, OffwakeSkelBuilder, OpenOffwakeSkel, types};

macro_rules! plain_data {
    ($($name:ident),*) => {$(
        // SAFETY: bpf/shared.h builds these from integers alone, and leaves no padding in them.
        unsafe impl Zeroable for types::$name {}
        unsafe impl Pod for types::$name {}
    )*};
}

plain_data!(
    kernel_stack_event,
    manager_event,
    open_event,
    pair_key,
    pair_total,
    path_event,
    rpc_status_event,
    text_event,
    thread,
    user_stack_event,
    wait_event
);

/// Reads a value whose unused end may have been cut off.
pub fn from_bytes<T: Pod>(bytes: &[u8]) -> T {
    let mut value = T::zeroed();
    let length = bytes.len().min(size_of::<T>());
    bytemuck::bytes_of_mut(&mut value)[..length].copy_from_slice(&bytes[..length]);
    value
}

/// Reads a global that the programs write.
pub fn load<T: Copy>(global: &T) -> T {
    // SAFETY: a reference is valid and aligned, and any bits are valid for the globals' types.
    unsafe { std::ptr::read_volatile(global) }
}

/// Writes a global that the programs read, after all earlier writes.
pub fn store<T: Copy>(global: &mut T, value: T) {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    // SAFETY: a mutable reference is valid and aligned.
    unsafe { std::ptr::write_volatile(global, value) }
}
