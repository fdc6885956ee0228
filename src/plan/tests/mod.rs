//! The planner against a simulated engine with a 27B model's costs.

mod engine;
mod world;

use proptest::prelude::*;

use self::engine::{GIB, Layout, traits};
use self::world::{Chat, World, limits};
use super::{AfterRestore, Goal, Limits, Traits};
use crate::seeded;

const LAYOUTS: [Layout; 3] = [Layout::Default, Layout::OneSlot, Layout::FourSlots];
const BUILDS: [AfterRestore; 3] = [AfterRestore::Stale, AfterRestore::None, AfterRestore::FromFile];

fn hybrid(layout: Layout) -> Traits {
    traits(layout, true, Some(AfterRestore::Stale))
}

/// Runs `check` on each layout, for a dense model and for a hybrid one on each kind of build.
fn on_every_engine(check: impl Fn(&mut World)) {
    for layout in LAYOUTS {
        for (is_hybrid, build) in BUILDS.map(|build| (true, build)).into_iter().chain([(false, AfterRestore::None)]) {
            println!("{layout:?}, hybrid: {is_hybrid}, {build:?}");
            let mut world = World::new(traits(layout, is_hybrid, Some(build)), limits());
            check(&mut world);
            assert_eq!(world.engine.accidents, [""; 0]);
        }
    }
}

fn conversation(world: &mut World, turns: usize, tokens: usize) -> Chat {
    let head = world.head(20_000);
    world.turns(&head, turns, tokens)
}

#[test]
fn a_long_linear_conversation_is_seldom_written_to_disk() {
    on_every_engine(|world| {
        let mut chat = world.head(20_000);
        for _ in 0..100 {
            chat = world.turns(&chat, 1, 800);
            world.pause(600.0);
        }
        assert!((1..=8).contains(&world.engine.saves), "{} saves in 100 turns", world.engine.saves);
        assert!(world.engine.read < chat.tokens().len(), "{} tokens read", world.engine.read);
    });
}

#[test]
fn a_sub_agent_beside_a_large_conversation_does_not_overfill_the_pool() {
    let play = |mut world: World, brief: usize| {
        let main = conversation(&mut world, 9, 9800);
        let (main, helper) = (world.add(&main, "user", 100), world.head(brief));
        let helper = world.add(&helper, "user", 100);
        let main = world.send(&[main, helper]).remove(0);
        let reread = world.reads(|world| drop(world.turns(&main, 1, 100)));
        (world.engine.accidents, world.most_at_once, reread)
    };
    assert!(play(World::bare(hybrid(Layout::Default)), 25_000).0.contains(&"pool overfilled"));
    let (accidents, at_once, reread) = play(World::new(hybrid(Layout::Default), limits()), 25_000);
    assert_eq!((accidents, at_once), (vec![], 1));
    assert!(reread < 1000, "{reread} tokens read on return");
    let (accidents, at_once, _) = play(World::new(hybrid(Layout::Default), limits()), 5000);
    assert_eq!((accidents, at_once), (vec![], 2), "one that fits runs beside it");
}

#[test]
fn two_large_conversations_that_take_turns_are_not_written_on_every_switch() {
    let mut world = World::new(hybrid(Layout::Default), limits());
    let mut chats = [conversation(&mut world, 9, 9000), conversation(&mut world, 9, 9000)];
    let (saves, read) = (world.engine.saves, world.engine.read);
    for _ in 0..10 {
        chats = chats.map(|chat| world.turns(&chat, 1, 500));
    }
    assert!(world.engine.saves - saves <= 4, "{} saves in 20 switches", world.engine.saves - saves);
    assert!(world.engine.read - read < 100_000, "one re-read of either would be more");
}

#[test]
fn a_tangent_does_not_cost_the_main_line() {
    on_every_engine(|world| {
        let main = conversation(world, 10, 5000);
        assert!(world.reads(|world| drop(world.turns(&main.up_to(11), 2, 500))) < 1500);
        assert!(world.reads(|world| drop(world.turns(&main, 1, 500))) < 1000);
    });
}

#[test]
fn concurrent_branches_share_one_reading_of_a_cold_prefix() {
    on_every_engine(|world| {
        let head = world.head(5000);
        let shared = world.add(&head, "user", 15_000);
        let branches: Vec<Chat> = (0..4).map(|_| world.add(&shared, "user", 1000)).collect();
        assert!(world.reads(|world| drop(world.send(&branches))) < 24_200);
    });
}

#[test]
fn a_shutdown_saves_what_is_unsaved() {
    on_every_engine(|world| {
        let chat = conversation(world, 5, 5000);
        world.chore(Goal::Keep { closing: true });
        world.restart_proxy();
        world.restart_engine();
        assert!(world.reads(|world| drop(world.turns(&chat, 1, 500))) < 1000);
    });
}

#[test]
fn our_own_restart_does_not_replace_a_live_slot_with_an_older_file() {
    on_every_engine(|world| {
        let chat = conversation(world, 1, 5000);
        world.pause(600.0);
        let chat = world.turns(&chat, 5, 5000);
        world.restart_proxy();
        assert!(world.reads(|world| drop(world.turns(&chat, 1, 500))) < 1000);
    });
}

#[test]
fn writes_stop_at_the_daily_limit_and_resume_a_day_later() {
    let mut world = World::new(hybrid(Layout::OneSlot), Limits { daily_writes: 6 * GIB, ..limits() });
    for _ in 0..6 {
        conversation(&mut world, 1, 5000);
        world.pause(600.0);
    }
    let written = world.engine.written;
    assert!((3 * GIB..=6 * GIB).contains(&written));
    world.pause(86_400.0);
    conversation(&mut world, 1, 5000);
    assert!(world.engine.written > written);
}

#[test]
fn many_small_snapshots_make_way_for_a_large_one() {
    on_every_engine(|world| {
        *world = World::new(world.engine.traits.clone(), Limits { disk: 24 * GIB, ..limits() });
        for _ in 0..20 {
            conversation(world, 1, 1000);
            world.pause(600.0);
        }
        let large = conversation(world, 2, 45_000);
        world.pause(600.0);
        world.restart_engine();
        assert!(world.reads(|world| drop(world.turns(&large, 1, 500))) < 1000);
        assert!(world.most_on_disk <= 24 * GIB);
    });
}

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
    Pause,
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
    let faults =
        prop::sample::select(vec![Act::Retry, Act::RestartProxy, Act::DamageFiles, Act::LoseFiles, Act::Bypass]);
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
            Act::Pause => world.pause(600.0),
            Act::RestartEngine => world.restart_engine(),
            Act::RestartProxy => world.restart_proxy(),
            Act::DamageFiles => world.engine.files.values_mut().for_each(|file| file.is_wrong = true),
            Act::LoseFiles => world.engine.files.clear(),
            Act::Bypass => {
                let planner = world.planner.take();
                world.turns(&chat.up_to(3), 1, 300);
                world.planner = planner;
            }
        }
    }
    requests
}

fn engines() -> impl Strategy<Value = Traits> {
    let files = prop::option::weighted(0.8, prop::sample::select(BUILDS.to_vec()));
    (prop::sample::select(LAYOUTS.to_vec()), prop::bool::weighted(0.7), files)
        .prop_map(|(layout, hybrid, files)| traits(layout, hybrid, files))
}

proptest! {
    #![proptest_config(seeded::cases(96))]

    #[test]
    fn no_history_aborts_the_engine_or_gets_a_wrong_answer(traits in engines(), acts in acts(true)) {
        let mut world = World::new(traits, Limits { disk: 12 * GIB, ..limits() });
        play(&mut world, &acts);
        prop_assert_eq!(world.engine.accidents, [""; 0]);
        prop_assert!(world.most_on_disk <= 12 * GIB);
    }

    #[test]
    fn no_history_reads_much_more_than_on_the_bare_engine(traits in engines(), acts in acts(false)) {
        let (mut bare, mut planned) = (World::bare(traits.clone()), World::new(traits, limits()));
        play(&mut bare, &acts);
        // A snapshot stops short of the last reply, so a turn after one may read that reply again.
        let allowed = bare.engine.read + 300 * play(&mut planned, &acts);
        prop_assert!(planned.engine.read <= allowed, "{} against {}", planned.engine.read, bare.engine.read);
    }
}
