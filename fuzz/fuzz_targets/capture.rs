//! Whatever follows a capture's header is refused, or goes through every report without a panic.

#![no_main]

const HEADER: &[u8] = b"{\"format\":\"offwake-nfs capture\",\"version\":1}\n";

libfuzzer_sys::fuzz_target!(|body: &[u8]| offwake_nfs::fuzz_report(&[HEADER, body].concat()));
