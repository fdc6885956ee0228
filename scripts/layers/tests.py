"""The check finds a violation however it is spelt, and passes what only looks like one."""

import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from .rules import violations

IN_TEST = "#[cfg(test)]\nmod tests {{ {} }}"

# A file, its text, and what it must not use.
CASES = [
    ("tree/path.rs", "use crate::wire::Message; use super::Kind; use crate::tree::Clue;", []),
    ("tree/path.rs", "use crate::store::Turn;", ["crate::store"]),
    ("tree/path.rs", "use crate::{wire::{A, B},\n view::{self, C as D}};", ["crate::view"]),
    ("tree/path.rs", "fn f() { crate::telemetry::count(); }", ["crate::telemetry"]),
    ("tree/path.rs", "use super::super::cli::run;", ["crate::cli"]),
    ("tree/mod.rs", "fn f() { super::cli::run() }", ["crate::cli"]),
    ("tree/mod.rs", IN_TEST.format("use super::*;") + "use super::*;", ["crate::*"]),
    ("tree/mod.rs", IN_TEST.format("use super::super::plan::Job;"), ["crate::plan"]),
    ("tree/tests.rs", "use crate::{seeded, server};", ["crate::server"]),
    ("tree/mod.rs", IN_TEST.format("use crate::seeded; use std::fs;"), []),
    ("tree/mod.rs", IN_TEST.format("") + "use crate::seeded;", ["crate::seeded"]),
    ("tree/mod.rs", "#[cfg(test)]\nmod tests;\nuse std::{fmt, fs};", ["std::fs"]),
    ("tree/mod.rs", '// crate::cli::a\nf("crate::cli::b", r#""crate::cli::c"#, \'}\');', []),
    ("tree/mod.rs", "fn f<'a>(c: &'a u8) { g('\"', '\\'', crate::cli::A, \"\") }", ["crate::cli"]),
    ("plan/run.rs", "use crate::clock::Seconds; use std::time::Duration;", []),
    ("plan/run.rs", "use crate::clock as c; fn f() { c::now(); }", ["crate::clock::now"]),
    ("plan/run.rs", "use std::time; fn f() { time::Instant::now(); }", ["std::time::Instant"]),
    ("wire/sse.rs", "fn f(_: reqwest::Response) {}", ["reqwest"]),
    ("engine/link.rs", "use axum::http::Method;", ["axum"]),
    ("server/mod.rs", "use axum::Router; use rusqlite::Connection;", ["rusqlite"]),
    ("pipeline/send.rs", "use crate::engine::drivers::llama::Slot;", ["the llama driver"]),
    ("pipeline/send.rs", "use crate::engine::{Fleet, Llama};", ["the llama driver"]),
    ("engine/fleet.rs", "use super::drivers::llama::Slot;", []),
]


def problems(name: str, text: str) -> list[str]:
    with TemporaryDirectory() as folder:
        for file, source in [("engine/drivers/llama/mod.rs", ""), (name, text)]:
            Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, file).write_text(source)
        return [violation.problem for violation in violations(Path(folder))]


class Layers(unittest.TestCase):
    def test_uses(self) -> None:
        for name, text, barred in CASES:
            with self.subTest(text):
                expected = [f"{name.split('/')[0]} must not use {used}" for used in barred]
                self.assertEqual(problems(name, text), expected)

    def test_a_new_module_needs_a_layer(self) -> None:
        self.assertEqual(problems("extras.rs", ""), ["extras is in no layer"])
