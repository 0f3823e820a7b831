//! Writes JSON piece by piece, since the whole as a `Value` can take gigabytes.

use std::cell::Cell;

use serde::{Serialize, Serializer};

/// Like `json!` for an object, but each value is built, written and dropped in turn.
macro_rules! object {
    ($serializer:expr, {$($key:literal: $value:expr,)*}) => {{
        use serde::ser::SerializeMap;
        let mut object = serde::Serializer::serialize_map($serializer, None)?;
        $(object.serialize_entry($key, &$value)?;)*
        object.end()
    }};
}
pub(super) use object;

/// An array that can be written once.
pub fn array(items: impl Iterator<Item: Serialize>) -> impl Serialize {
    struct Array<I>(Cell<Option<I>>);
    impl<I: Iterator<Item: Serialize>> Serialize for Array<I> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.take().into_iter().flatten())
        }
    }
    Array(Cell::new(Some(items)))
}
