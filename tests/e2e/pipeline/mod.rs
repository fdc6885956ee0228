//! A property test of the whole pipeline. Clients with equal openings change their histories and give commands at
//! random, and whatever reaches the engine is checked by the marks in it.
//!
//! | Variable | Sets |
//! |---|---|
//! | `PIPELINE_SEED` | The seed |
//! | `PIPELINE_OPERATIONS` | How many operations to run, in episodes that each have new clients |
//! | `PIPELINE_EPISODE` | One episode to run alone |
//! | `PIPELINE_WITHOUT` | Operations to leave out, as in `Redact,Restart`, to narrow a failure down |
//! | `KEEPWARM_BINARY` | Another binary, such as a release build |

mod branch;
mod checks;
mod engine;
mod episode;
mod marks;
mod operations;

use std::collections::BTreeMap;
use std::env;

use self::engine::Engine;
use self::episode::{Episode, Tally};
use crate::harness::{Home, Proxy};

const OPERATIONS_PER_EPISODE: u64 = 40;
/// Low, so that short histories are compacted.
const THRESHOLD: usize = 1600;

#[tokio::test]
async fn the_model_reads_its_own_branch_and_nothing_else() {
    // A proxy that changed no request would keep most of the promises.
    run(Engine::start(false), 600, |tally| tally.with_folds.min(tally.with_notes) > 0).await;
}

#[tokio::test]
async fn the_same_holds_where_the_engine_lets_tools_be_held_back() {
    run(Engine::start(true), 200, |tally| tally.with_tools_held > 0).await;
}

async fn run(engine: Engine, operations: u64, is_exercised: fn(&Tally) -> bool) {
    let (seed, alone) = (variable("PIPELINE_SEED").unwrap_or(1), variable("PIPELINE_EPISODE"));
    let count = variable("PIPELINE_OPERATIONS").unwrap_or(operations).div_ceil(OPERATIONS_PER_EPISODE);
    let mut proxy = proxy_before(&engine).await;
    let (mut tally, mut failures) = (Tally::default(), BTreeMap::<_, Vec<u64>>::new());
    for number in alone.map_or(0..count, |number| number..number + 1) {
        let mut episode = Episode::new(seed, number, &engine, &mut proxy, &mut tally);
        let Err(violation) = episode.run(OPERATIONS_PER_EPISODE).await else { continue };
        let alike = failures.entry(violation.kind).or_default();
        if alike.is_empty() {
            println!("--- PIPELINE_SEED={seed} PIPELINE_EPISODE={number}\n{}\n{violation}\n", episode.log.join("\n"));
        }
        alike.push(number);
    }
    println!("{tally:?}");
    let failures = failures.iter().map(|(kind, episodes)| {
        format!("{kind:?} in {} episodes, first in {:?}\n", episodes.len(), &episodes[..episodes.len().min(10)])
    });
    let failures: String = failures.collect();
    assert!(failures.is_empty(), "with PIPELINE_SEED={seed}:\n{failures}");
    assert!(count * OPERATIONS_PER_EPISODE < operations || alone.is_some() || is_exercised(&tally), "{tally:?}");
}

async fn proxy_before(engine: &Engine) -> Proxy {
    let mut home = Home::new();
    home.variables.push(("KEEPWARM_LOG", "info".into()));
    home.configure(&format!("[compaction]\nat = {THRESHOLD}\nkeep_tokens = 200\nprepare_after = \"1ms\"\n"));
    let proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    proxy.wait_for_backend().await;
    proxy
}

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
