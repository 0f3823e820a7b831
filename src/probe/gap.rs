//! Something that can't be observed on this host.

/// `check` lists these, and a capture keeps their notes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// What `check` calls it.
    pub subject: &'static str,
    /// What is unknown and why, in whole sentences.
    pub note: String,
}

impl Gap {
    pub fn new(subject: &'static str, note: impl Into<String>) -> Self {
        Self {
            subject,
            note: note.into(),
        }
    }
}
