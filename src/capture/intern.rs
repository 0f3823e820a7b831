//! A table that stores each value once.

pub type Table<T> = indexmap::IndexSet<T, ahash::RandomState>;

/// The place of each value in the table.
pub fn intern_all<T: std::hash::Hash + Eq>(
    table: &mut Table<T>,
    values: impl IntoIterator<Item = T>,
) -> Vec<usize> {
    let places = values.into_iter().map(|value| table.insert_full(value).0);
    places.collect()
}
