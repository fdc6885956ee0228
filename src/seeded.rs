//! The settings that all property tests share.

use proptest::test_runner::{Config, RngSeed};

/// A fixed seed, so that a failure repeats. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` explore further.
pub fn cases(count: u32) -> Config {
    let fixed = Config { cases: count, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    proptest::test_runner::contextualize_config(fixed)
}
