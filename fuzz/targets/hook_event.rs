#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| countersign::fuzz::fuzz_hook_event(bytes));
