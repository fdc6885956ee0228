//! Random histories of requests, pauses and faults.

use proptest::prelude::*;

use super::profiles::{GENERATIONS, GIB, KINDS, LAYOUTS, profile};
use super::world::{Chat, World, limits};
use crate::plan::{EngineProfile, Limits};
use crate::seeded;

#[derive(Clone, Debug)]
enum Act {
    NewHead,
    /// Go back this many turns, and send this many branches at once.
    Ask {
        back: usize,
        branches: usize,
        tokens: usize,
    },
    /// Send the last request again twice, for a reply of one token.
    Retry,
    /// Go on under an adapter, or without it again.
    SwitchAdapter,
    Pause,
    Warm,
    RestartEngine,
    RestartProxy,
    DamageFiles,
    LoseFiles,
    /// Somebody uses the engine directly.
    Bypass,
}

fn acts(with_faults: bool) -> impl Strategy<Value = Vec<(prop::sample::Index, Act)>> {
    let tokens = prop_oneof![1..80usize, 200..6000usize];
    let ask = (prop_oneof![3 => Just(0), 1 => 0..6usize], prop_oneof![4 => Just(1), 1 => 2..6usize], tokens);
    let calm = prop::sample::select(vec![Act::NewHead, Act::Pause, Act::RestartEngine]);
    let faults = prop::sample::select(vec![
        Act::Warm,
        Act::Retry,
        Act::SwitchAdapter,
        Act::RestartProxy,
        Act::DamageFiles,
        Act::LoseFiles,
        Act::Bypass,
    ]);
    let act = prop_oneof![
        6 => ask.prop_map(|(back, branches, tokens)| Act::Ask { back, branches, tokens }),
        2 => calm.clone(),
        2 => if with_faults { faults } else { calm },
    ];
    prop::collection::vec((any::<prop::sample::Index>(), act), 1..30)
}

/// Returns the number of requests.
fn play(world: &mut World, acts: &[(prop::sample::Index, Act)]) -> usize {
    // Short replies end in the middle of the planner's work for other requests.
    let head = Chat { reply_tokens: [2, 20, 200][acts.len() % 3], ..world.head(6000) };
    let (mut chats, mut requests) = (vec![world.turns(&head, 2, 1000)], 2);
    for (which, act) in acts {
        let index = which.index(chats.len());
        let chat = chats[index].clone();
        match *act {
            Act::NewHead => {
                let head = world.head(3000);
                chats.push(world.turns(&head, 1, 500));
                requests += 1;
            }
            Act::Ask { back, branches, tokens } => {
                let base = chat.up_to(chat.messages.len().saturating_sub(2 * back).max(1));
                let asked: Vec<Chat> = (0..branches).map(|_| world.add(&base, "user", tokens)).collect();
                let answered = world.send(&asked).remove(0);
                if back == 0 {
                    chats[index] = answered
                } else {
                    chats.push(answered)
                }
                requests += branches;
            }
            Act::Retry => {
                let again = Chat { reply_tokens: 1, ..chat.up_to(chat.messages.len() - 1) };
                world.send(std::slice::from_ref(&again));
                world.send(&[Chat { reply_tokens: 1 + index % 2, ..again }]);
            }
            Act::SwitchAdapter => chats[index] = world.turns(&Chat { has_adapter: !chat.has_adapter, ..chat }, 1, 300),
            Act::Warm => _ = world.warm(&chat, &[&chats[0]][..index.min(1)]),
            Act::Pause => world.pause(600.0),
            Act::RestartEngine => world.restart_engine(),
            Act::RestartProxy => world.restart_proxy(),
            Act::DamageFiles => world.engine.files.values_mut().for_each(|file| file.is_wrong = true),
            Act::LoseFiles => world.engine.files.clear(),
            Act::Bypass => {
                let (planner, accidents) = (world.planner.take(), world.engine.accidents.len());
                world.turns(&Chat { has_adapter: false, ..chat.up_to(3) }, 1, 300);
                // Nothing protects that client.
                world.engine.accidents.truncate(accidents);
                world.planner = planner;
            }
        }
    }
    requests
}

fn engines() -> impl Strategy<Value = EngineProfile> {
    use prop::sample::select;
    (select(&LAYOUTS), select(&KINDS), select(&GENERATIONS), prop::bool::weighted(0.7))
        .prop_map(|(layout, kind, generation, has_files)| profile(layout, kind, generation, has_files))
}

proptest! {
    #![proptest_config(seeded::cases(160))]

    #[test]
    fn no_history_aborts_the_engine_or_gets_a_wrong_answer(profile in engines(), acts in acts(true)) {
        let mut world = World::new(profile, Limits { disk: 12 * GIB, ..limits() });
        play(&mut world, &acts);
        prop_assert_eq!(world.engine.accidents, [""; 0]);
        prop_assert!(world.most_on_disk <= 12 * GIB);
    }

    #[test]
    fn no_history_reads_much_more_than_on_the_bare_engine(profile in engines(), acts in acts(false)) {
        let (mut bare, mut planned) = (World::bare(profile.clone()), World::new(profile, limits()));
        play(&mut bare, &acts);
        // Reading less is no merit in an engine that answered wrongly.
        prop_assume!(bare.engine.accidents.is_empty());
        // A snapshot stops short of the last reply, so a turn after one may read that reply again.
        let allowed = bare.engine.read + 300 * play(&mut planned, &acts);
        prop_assert!(planned.engine.read <= allowed, "{} against {}", planned.engine.read, bare.engine.read);
    }
}
