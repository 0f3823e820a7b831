//! Makes other captures out of the lab's.

use std::io::{Read, Write};

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;
use tempfile::TempDir;

pub const HEADER: &str = "{\"format\":\"offwake-nfs capture\",\"version\":1}\n";

pub fn lab(scenario: &str) -> String {
    format!("tests/captures/{scenario}.offwake")
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// A file's text, unpacked if it is gzipped.
pub fn text(path: &str) -> String {
    let (bytes, mut unpacked) = (std::fs::read(path).unwrap(), Vec::new());
    let is_gzip = GzDecoder::new(&bytes[..])
        .read_to_end(&mut unpacked)
        .is_ok();
    String::from_utf8_lossy(if is_gzip { &unpacked } else { &bytes }).into()
}

/// The JSON that a command prints.
pub fn json(args: &[&str]) -> Value {
    serde_json::from_str(&crate::stdout(&[args, &["--format", "json"]].concat(), b"")).unwrap()
}

pub fn column(rows: &Value, field: &str) -> Vec<Value> {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[field].clone()).collect()
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn edited(&self, name: &str, scenario: &str, edit: impl FnOnce(&mut Value)) -> String {
        let mut capture = serde_json::from_str(&text(&lab(scenario))[HEADER.len()..]).unwrap();
        edit(&mut capture);
        self.file(name, gzip(format!("{HEADER}{capture}\n").as_bytes()))
    }

    /// A scenario as if it had run on `host`, at the same instant as all others.
    pub fn on_host(&self, host: &str, scenario: &str) -> String {
        let name = format!("{host}-{}.offwake", scenario.replace('/', "-"));
        self.edited(&name, scenario, |capture| {
            capture["meta"]["host"] = host.into();
            capture["meta"]["start_unix_ns"] = 1_700_000_000_000_000_000u64.into();
        })
    }
}
