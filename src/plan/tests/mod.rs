//! The planner against a simulated engine with a 27B model's costs.

mod engine;
mod histories;
mod kinds;
mod profiles;
mod state;
mod stored;
mod warming;
mod world;

use self::profiles::{GENERATIONS, GIB, Generation, KINDS, Kind, LAYOUTS, Layout, USUAL, profile};
use self::world::{Chat, World, limits};
use super::{EngineProfile, Goal, Limits};

fn hybrid(layout: Layout) -> EngineProfile {
    profile(layout, Kind::Hybrid, Generation::Old, true)
}

/// Runs `check` on each layout, kind of model and generation.
fn on_every_engine(check: impl Fn(&mut World)) {
    on_engines(&LAYOUTS, &KINDS, true, check);
}

fn on_engines(layouts: &[Layout], kinds: &[Kind], has_files: bool, check: impl Fn(&mut World)) {
    for (layout, kind) in layouts.iter().flat_map(|layout| kinds.iter().map(|kind| (*layout, *kind))) {
        for generation in GENERATIONS.into_iter().filter(|one| *one != Generation::Next || kind == Kind::Hybrid) {
            println!("{layout:?}, {kind:?}, {generation:?}");
            let mut world = World::new(profile(layout, kind, generation, has_files), limits());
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
    on_engines(&[Layout::Default], &KINDS, true, |world| {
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
    on_engines(&LAYOUTS, &USUAL, true, |world| {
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
        world.chore(Goal::Save { closing: true });
        world.restart_proxy();
        world.restart_engine();
        assert!(world.reads(|world| drop(world.turns(&chat, 1, 500))) < 1000);
    });
}

#[test]
fn our_own_restart_does_not_replace_a_live_slot_with_an_older_file() {
    on_engines(&LAYOUTS, &USUAL, true, |world| {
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
        *world = World::new(world.engine.profile.clone(), Limits { disk: 24 * GIB, ..limits() });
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
