//! The capture file: two lines of JSON, gzipped.
//!
//! The first line names the format and its version, so that it can be judged alone. The second
//! is the `Capture`. gzip's length and checksum mark the end.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::Capture;

pub const FORMAT_VERSION: u32 = 1;
const FORMAT_NAME: &str = "offwake-nfs capture";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_HEADER_BYTES: u64 = 4096;
const MAX_BODY_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("not an offwake-nfs capture; give a file saved by a trace, ending in .offwake")]
    Foreign,
    #[error("the capture is truncated; copy it again from the traced host")]
    Truncated,
    #[error(
        "the capture has format version {0}, newer than this program's {FORMAT_VERSION}; \
         upgrade offwake-nfs"
    )]
    Newer(u32),
    #[error("the capture is damaged ({0}); copy it again from the traced host")]
    Damaged(String),
    #[error("the capture unpacks to more than {} MiB; trace for less time", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Io(error),
        }
    }
}

impl Capture {
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let header = Header {
            format: FORMAT_NAME.into(),
            version: FORMAT_VERSION,
        };
        let mut text = BufWriter::new(GzEncoder::new(out, Compression::default()));
        serde_json::to_writer(&mut text, &header)?;
        writeln!(text)?;
        serde_json::to_writer(&mut text, self)?;
        writeln!(text)?;
        text.into_inner()?.finish()?.flush()
    }

    pub fn read(mut input: impl Read) -> Result<Self, ReadError> {
        let mut magic = Vec::new();
        input.by_ref().take(2).read_to_end(&mut magic)?;
        if !GZIP_MAGIC.starts_with(&magic) {
            return Err(ReadError::Foreign);
        }
        let mut text = BufReader::new(GzDecoder::new(magic.chain(input)));

        let mut line = Vec::new();
        (&mut text)
            .take(MAX_HEADER_BYTES)
            .read_until(b'\n', &mut line)?;
        match serde_json::from_slice(&line) {
            Ok(Header { format, version }) if format == FORMAT_NAME => {
                if version > FORMAT_VERSION {
                    return Err(ReadError::Newer(version));
                }
            }
            _ => return Err(ReadError::Foreign),
        }

        let mut body = Vec::new();
        if text.take(MAX_BODY_BYTES + 1).read_to_end(&mut body)? as u64 > MAX_BODY_BYTES {
            return Err(ReadError::TooLarge);
        }
        let capture: Self =
            serde_json::from_slice(&body).map_err(|error| ReadError::Damaged(error.to_string()))?;
        capture.validate().map_err(ReadError::Damaged)?;
        Ok(capture)
    }
}
