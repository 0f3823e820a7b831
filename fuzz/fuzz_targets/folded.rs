//! Any file is refused, or goes through every report without a panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| offwake_nfs::fuzz_report(file));
