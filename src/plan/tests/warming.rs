//! Warming jobs.

use super::profiles::{Generation, KINDS, Kind, LAYOUTS, Layout, USUAL, profile};
use super::world::{World, limits};
use super::{conversation, hybrid, on_engines, on_every_engine};
use crate::plan::{PIECE, WarmOutcome};

#[test]
fn after_a_restart_a_conversation_is_read_again_in_pieces() {
    on_engines(&[Layout::Default], &KINDS, false, |world| {
        let chat = conversation(world, 4, 5000);
        world.restart_engine();
        world.longest_prefill = 0;
        assert!(world.reads(|world| assert_eq!(world.warm(&chat, &[]), WarmOutcome::Warm)) < chat.tokens().len() + 200);
        assert!(world.longest_prefill <= PIECE + 8, "a client would wait for {} tokens", world.longest_prefill);
        assert!(world.reads(|world| drop(world.turns(&chat, 1, 500))) < 510);
    });
}

#[test]
fn a_snapshot_is_used_where_there_is_one_and_a_warm_line_costs_nothing() {
    on_every_engine(|world| {
        let chat = conversation(world, 4, 8000);
        world.pause(600.0);
        world.restart_engine();
        assert!(world.reads(|world| assert_eq!(world.warm(&chat, &[]), WarmOutcome::Warm)) < 300);
        assert_eq!(world.reads(|world| assert_eq!(world.warm(&chat, &[]), WarmOutcome::Warm)), 0);
    });
}

#[test]
fn a_line_that_would_push_out_a_better_one_is_left_cold() {
    for layout in [Layout::Default, Layout::OneSlot] {
        let mut world = World::new(hybrid(layout), limits());
        let (older, latest) = (conversation(&mut world, 9, 9000), conversation(&mut world, 9, 9000));
        assert_eq!(world.reads(|world| assert_eq!(world.warm(&older, &[&latest]), WarmOutcome::NoRoom)), 0);
    }
}

#[test]
fn lines_that_all_fit_all_end_up_warm() {
    on_engines(&LAYOUTS, &USUAL, true, |world| {
        let chats = [(); 3].map(|()| {
            let head = world.head(3000);
            world.turns(&head, 2, 1000)
        });
        world.restart_engine();
        world.engine.files.clear();
        for (index, chat) in chats.iter().enumerate() {
            assert_eq!(world.warm(chat, &chats[..index].iter().collect::<Vec<_>>()), WarmOutcome::Warm);
        }
        assert!(chats.iter().all(|chat| world.reads(|world| drop(world.turns(chat, 1, 100))) < 200));
    });
}

#[test]
fn after_our_own_restart_warming_does_not_cut_short_what_the_engine_still_holds() {
    let mut world = World::new(profile(Layout::OneSlot, Kind::Hybrid, Generation::Old, false), limits());
    let chat = conversation(&mut world, 9, 9000);
    world.restart_proxy();
    assert!(world.reads(|world| assert_eq!(world.warm(&chat, &[]), WarmOutcome::Warm)) < 300);
}
