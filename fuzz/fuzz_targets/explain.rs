//! `explain` must never panic, and must write clean text and valid JSON, whatever is pasted.

#![no_main]

libfuzzer_sys::fuzz_target!(|paste: &[u8]| offwake_nfs::fuzz_explain(paste));
