use std::io::{self, Write};

use super::View;
use crate::capture::Capture;

pub fn write(_: &Capture, _: &View, _: &mut dyn Write) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
