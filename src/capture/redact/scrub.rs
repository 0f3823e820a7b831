//! Finds names inside free text, such as notes and symbols.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use regex::{Captures, Regex};

use super::placeholders::Redactor;

/// A word with a slash in it, or something that may be an address.
static PATH_OR_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r#"(?<path>[^ :,;()\[\]<>"'=]*/[^ :,;()\[\]<>"']+)|"#,
        r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9A-Za-z_]*(?::[0-9A-Za-z_]*){2,}",
    );
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Scrubber {
    redactor: Redactor,
    names: AhoCorasick,
    placeholders: Vec<String>,
}

impl Scrubber {
    /// `known` gives each name's placeholder.
    pub fn new(redactor: Redactor, mut known: BTreeMap<&str, String>) -> Self {
        known.retain(|name, _| name.contains(char::is_alphanumeric));
        let names = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(known.keys())
            .expect("the limits on input keep the names below 2 GiB");
        Self {
            redactor,
            names,
            placeholders: known.into_values().collect(),
        }
    }

    /// Replaces paths, addresses, and known names that are not part of a longer word.
    pub fn scrub(&self, text: &str, is_in_word: fn(char) -> bool) -> String {
        let (mut clean, mut done) = (String::new(), 0);
        for found in self.names.find_iter(text) {
            let (before, after) = (&text[..found.start()], &text[found.end()..]);
            if !before.ends_with(is_in_word) && !after.starts_with(is_in_word) {
                clean.extend([&before[done..], &self.placeholders[found.pattern()]]);
                done = found.end();
            }
        }
        clean += &text[done..];
        let replace = |found: &Captures| match &found[0] {
            path if found.name("path").is_some() => self.redactor.path(path),
            address if is_address(address) => self.redactor.host(address),
            other => other.into(),
        };
        PATH_OR_ADDRESS.replace_all(&clean, replace).into()
    }
}

/// The symbol `add::face` would pass for an IPv6 address, but has no digit.
fn is_address(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
        && [text, text.trim_end_matches(':')]
            .iter()
            .any(|text| text.parse::<IpAddr>().is_ok())
}
