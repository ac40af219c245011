//! Token counts for when no provider gives them.

use std::time::Duration;

use terret_protocol::provider::Tokens;

use crate::format::Reading;

const TEXT_BYTES_PER_TOKEN: usize = 4;
/// Images, documents and signatures come as base64, and cost far less than text of that size.
const BASE64_BYTES_PER_TOKEN: usize = 100;
const LEAST_BASE64_BYTES: usize = 1024;
const OUTPUT_TOKENS_A_SECOND: u64 = 50;

pub fn input(request: &[u8]) -> u64 {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=-_".contains(byte);
    let (mut rest, mut base64) = (request, 0);
    // Looking from a window's end passes over most of a text unread.
    while let Some(window) = rest.get(..LEAST_BASE64_BYTES) {
        if let Some(gap) = window.iter().rposition(|byte| !is_base64(byte)) {
            rest = &rest[gap + 1..];
        } else {
            let run = rest.iter().take_while(|byte| is_base64(byte)).count();
            (base64, rest) = (base64 + run, &rest[run..]);
        }
    }
    ((request.len() - base64).div_ceil(TEXT_BYTES_PER_TOKEN) + base64 / BASE64_BYTES_PER_TOKEN) as u64
}

/// The least output to charge for a reply that was cut off. Its reasoning, or all of it, may never have been seen.
pub fn unseen_output(running_for: Duration, limit: Option<u64>) -> u64 {
    (running_for.as_secs() * OUTPUT_TOKENS_A_SECOND).min(limit.unwrap_or(u64::MAX))
}

/// What a call used: the provider's own figures if they are final, or else no less than what was seen.
pub fn used(reading: &Reading, estimated_input: u64) -> Tokens {
    match reading.tokens {
        Some(tokens) if reading.is_over => tokens,
        partial => {
            let tokens = partial.unwrap_or_default();
            let input = if tokens.input > 0 { tokens.input } else { estimated_input };
            let seen = reading.output_bytes.div_ceil(TEXT_BYTES_PER_TOKEN) as u64;
            Tokens { input, output: tokens.output.max(seen), ..tokens }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(23), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_long_runs_count_as_base64(runs in prop::collection::vec(prop_oneof![0..9usize, 1020..1028usize, 0..3000usize], 0..8)) {
            let request = runs.iter().map(|&run| "A".repeat(run)).collect::<Vec<_>>().join("\"");
            let base64: usize = runs.iter().filter(|&&run| run >= 1024).sum();
            prop_assert_eq!(input(request.as_bytes()) as usize, (request.len() - base64).div_ceil(4) + base64 / 100);
        }
    }
}
