//! What every JSON output shares.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::capture::Capture;

pub const SCHEMA: u32 = 1;

pub fn losses(capture: &Capture) -> Value {
    let counts = (capture.losses.iter()).map(|loss| (loss.kind.id(), loss.count));
    json!(BTreeMap::from_iter(counts))
}

/// Like `json!`, but writes each value as it is built: a whole report can take gigabytes.
macro_rules! object {
    ($serializer:expr, {$($key:literal: $value:expr,)*}) => {{
        use serde::ser::SerializeMap;
        let mut object = serde::Serializer::serialize_map($serializer, None)?;
        $(object.serialize_entry($key, &$value)?;)*
        object.end()
    }};
}
pub(crate) use object;

/// An array whose items are built as they are written, which can be done only once.
pub fn array(items: impl Iterator<Item: Serialize>) -> impl Serialize {
    struct Array<I>(Cell<Option<I>>);
    impl<I: Iterator<Item: Serialize>> Serialize for Array<I> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.take().into_iter().flatten())
        }
    }
    Array(Cell::new(Some(items)))
}
