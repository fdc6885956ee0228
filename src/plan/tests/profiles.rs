//! The engines that are simulated: a 27B model of each kind, in each layout, on each generation of llama-server.

use crate::digest::Digest;
use crate::plan::{AfterRestore, Build, EngineProfile, Files, Reuse, Window};

pub const GIB: u64 = 1 << 30;
pub const LAYOUTS: [Layout; 3] = [Layout::Default, Layout::OneSlot, Layout::FourSlots];
pub const KINDS: [Kind; 4] = [Kind::Full, Kind::Hybrid, Kind::Window, Kind::WholeWindow];
pub const USUAL: [Kind; 3] = [Kind::Full, Kind::Hybrid, Kind::Window];
pub const GENERATIONS: [Generation; 3] = [Generation::Old, Generation::New, Generation::Next];

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Default,
    OneSlot,
    FourSlots,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Full,
    Hybrid,
    Window,
    /// With `--swa-full`.
    WholeWindow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generation {
    /// Build 9222.
    Old,
    /// Build 11434.
    New,
    /// The same, with checkpoints in its files.
    Next,
}

pub fn profile(layout: Layout, kind: Kind, generation: Generation, has_files: bool) -> EngineProfile {
    let (is_default, is_new) = (matches!(layout, Layout::Default), generation != Generation::Old);
    let reuse = match kind {
        Kind::Full | Kind::WholeWindow => Reuse::Anywhere,
        Kind::Hybrid => Reuse::Checkpoints,
        Kind::Window => Reuse::Window,
    };
    let checkpoints = match generation {
        Generation::Old => AfterRestore::Stale,
        Generation::New => AfterRestore::None,
        Generation::Next => AfterRestore::FromFile,
    };
    let fixed_bytes = if reuse.needs_checkpoints() { Files::TYPICAL.fixed_bytes } else { 0 };
    let has_window = kind == Kind::Window || (kind == Kind::WholeWindow && is_new);
    EngineProfile {
        model: Digest::of("27B"),
        layout: Digest::of(format!("{layout:?}")),
        slots: if matches!(layout, Layout::OneSlot) { 1 } else { 4 },
        context: 131_072,
        reuse,
        window: has_window.then_some(Window { tokens: 1024, is_trimmed: is_new }),
        build: Build { pins_swap: is_new, refusals_swap: true, thins_checkpoints: is_new },
        similar: 0.1,
        sweeps: is_default,
        pool: is_default.then_some(131_072),
        ram_bytes: 8 * GIB,
        parameters: Files::TYPICAL_PARAMETERS,
        files: has_files.then_some(Files { fixed_bytes, checkpoints, ..Files::TYPICAL }),
    }
}
