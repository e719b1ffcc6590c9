#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| countersign::fuzz::fuzz_runner_output(bytes));
