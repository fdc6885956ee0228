//! What differs between kinds of model and generations of the engine.

use super::profiles::{Generation, KINDS, Kind, LAYOUTS, Layout, USUAL, profile};
use super::world::{Chat, World, limits};
use super::{on_engines, on_every_engine};
use crate::digest::Digest;
use crate::plan::{Ask, Goal, Op, Prefill, Prompt};

const CHECKPOINTED: [Kind; 2] = [Kind::Hybrid, Kind::Window];

/// Small enough for the RAM cache.
fn short(world: &mut World, turns: usize) -> Chat {
    let head = world.head(6000);
    world.turns(&head, turns, 1000)
}

fn next_turn(world: &mut World, chat: &Chat) -> usize {
    world.reads(|world| drop(world.turns(chat, 1, 100)))
}

#[test]
fn without_files_a_tangent_leaves_the_main_line_in_the_ram_cache() {
    on_engines(&[Layout::Default, Layout::OneSlot], &USUAL, false, |world| {
        let main = short(world, 5);
        let reads = [main.up_to(7), main].map(|chat| next_turn(world, &chat));
        assert!(reads.iter().all(|read| *read < 400), "{reads:?}");
    });
}

#[test]
fn without_files_sessions_share_a_head_and_keep_their_own_ends() {
    on_engines(&[Layout::Default, Layout::OneSlot], &USUAL, false, |world| {
        let (head, title) = (world.head(6000), world.head(20));
        let mut chats = vec![world.turns(&head, 1, 1000)];
        world.turns(&title, 1, 20);
        assert!(world.reads(|world| chats.push(world.turns(&head, 1, 1000))) < 1100);
        chats.iter().for_each(|chat| assert!(next_turn(world, chat) < 400));
    });
}

#[test]
fn conversations_that_take_turns_stay_cached() {
    for has_files in [false, true] {
        on_engines(&LAYOUTS, &KINDS, has_files, |world| {
            let chats = [short(world, 1), short(world, 1)];
            chats.iter().for_each(|chat| assert!(next_turn(world, chat) < 400));
        });
    }
}

#[test]
fn a_history_that_arrives_cold_can_be_forked_in_its_middle() {
    on_engines(&LAYOUTS, &CHECKPOINTED, false, |world| {
        let head = world.head(300);
        let history = (0..40).fold(head, |chat, _| world.add(&chat, "tool", 1000));
        world.turns(&history, 1, 100);
        assert!(next_turn(world, &history.up_to(34)) < 1000);
    });
}

#[test]
fn a_fork_in_the_last_window_of_a_stored_state_is_not_answered_from_it() {
    let play = |mut world: World| {
        let chat = short(&mut world, 2);
        short(&mut world, 1);
        let fork = world.add(&chat.up_to(4), "assistant", 10);
        world.turns(&fork, 1, 100);
        world.engine.accidents
    };
    for has_files in [false, true] {
        let profile = profile(Layout::Default, Kind::WholeWindow, Generation::New, has_files);
        assert_eq!(play(World::bare(profile.clone())), ["wrong answer"]);
        assert_eq!(play(World::new(profile, limits())), [""; 0]);
    }
}

#[test]
fn an_adapter_keeps_its_own_cache_and_never_shares_it() {
    let play = |world: &mut World| {
        let head = Chat { has_adapter: true, ..world.head(6000) };
        let adapted = world.turns(&head, 1, 1000);
        assert!(next_turn(world, &adapted) < 400);
        world.pause(600.0);
        assert_eq!(world.engine.saves, 0);
        next_turn(world, &Chat { has_adapter: false, ..adapted });
    };
    on_every_engine(play);
    let mut bare = World::bare(profile(Layout::Default, Kind::Full, Generation::New, true));
    play(&mut bare);
    assert_eq!(bare.engine.accidents, ["wrong answer"]);
}

#[test]
fn a_conversation_is_saved_before_the_engine_sleeps() {
    on_every_engine(|world| {
        world.planner.as_mut().unwrap().sleeps_after = Some(30.0);
        let chat = short(world, 3);
        world.pause(20.0);
        world.restart_engine();
        assert!(next_turn(world, &chat) < 400);
    });
}

#[test]
fn a_snapshot_waits_for_the_layout_that_wrote_it() {
    let mut world = World::new(profile(Layout::Default, Kind::Full, Generation::New, true), limits());
    let chat = short(&mut world, 3);
    world.pause(600.0);
    let reads = [Digest::of("another"), world.engine.profile.layout].map(|layout| {
        world.engine.profile.layout = layout;
        world.restart_engine();
        next_turn(&mut world, &chat)
    });
    assert!(reads[0] > 9000 && reads[1] < 400, "{reads:?}");
}

#[test]
fn requests_run_side_by_side_in_a_pool_that_is_larger_than_a_slot() {
    let at_once = [32_768, 131_072].map(|pool| {
        let mut profile = profile(Layout::Default, Kind::Full, Generation::New, false);
        (profile.context, profile.pool) = (32_768, Some(pool));
        let mut world = World::new(profile, limits());
        let chats = [(); 2].map(|()| {
            let head = world.head(20_000);
            world.add(&head, "user", 100)
        });
        world.send(&chats);
        world.most_at_once
    });
    assert_eq!(at_once, [1, 2]);
}

#[test]
fn a_request_that_names_a_busy_slot_waits_however_long_that_takes_and_lets_others_by() {
    let mut world = World::new(profile(Layout::Default, Kind::Full, Generation::New, true), limits());
    let task = Prefill { slot: Some(2), tokens: vec![7; 100], ..Prefill::default() };
    world.engine.start(&task, Default::default());
    let ask = Ask { prompt: Prompt::unknown(), bytes: 100, width: 1, max_tokens: None, pin: Some(2) };
    let mut job = world.planner.as_mut().unwrap().open(Goal::Answer(ask));
    for _ in 0..5 {
        assert!(matches!(world.drive(&mut job), Op::Wait { until: Some(_) }));
        world.now += 3600.0;
    }
    short(&mut world, 1);
    world.engine.finish(2);
    assert!(matches!(world.drive(&mut job), Op::Send { .. }));
}

#[test]
fn a_line_outlives_one_early_fork_after_another() {
    on_engines(&[Layout::Default], &[Kind::Full], false, |world| {
        let (main, title) = (short(world, 8), world.head(20));
        for turn in [1, 5] {
            world.turns(&title, 1, 20);
            next_turn(world, &main.up_to(1 + 2 * turn));
        }
        assert!(next_turn(world, &main) < 400);
    });
}

#[test]
fn long_requests_take_turns_where_a_checkpoint_needs_all_the_shared_window_cells() {
    let at_once = |generation, tokens| {
        let mut world = World::new(profile(Layout::Default, Kind::Window, generation, false), limits());
        let chats = [(); 2].map(|()| {
            let head = world.head(tokens);
            world.add(&head, "user", 100)
        });
        world.send(&chats);
        world.most_at_once
    };
    assert_eq!(
        [at_once(Generation::Old, 6000), at_once(Generation::Old, 600), at_once(Generation::New, 6000)],
        [1, 2, 2]
    );
}
