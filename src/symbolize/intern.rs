//! A table that stores each value once.

use std::hash::Hash;

pub type Interner<T> = indexmap::IndexSet<T, ahash::RandomState>;

pub fn intern<T: Hash + Eq>(table: &mut Interner<T>, value: T) -> usize {
    table.insert_full(value).0
}
