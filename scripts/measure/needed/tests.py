"""The measure on a tiny conversation whose folds are written out, and files good and bad."""

import json
import lzma
import unittest
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from ..client import Json
from ..recording import BadRecording
from . import tally
from .facts import Fact
from .replay import Replay
from .trajectory import Trajectory, load

LINE = "return total + shipping"


def say(role: str, content: str) -> Json:
    return {"role": role, "content": content}


def act(**arguments: str) -> Json:
    function = {"name": "tool", "arguments": json.dumps(arguments)}
    return say("assistant", "") | {"tool_calls": [{"id": "1", "function": function}]}


WORK = [
    say("system", "Be brief."),
    say("user", "Fix the sum."),
    act(path="shop/cart.py"),
    say("tool", LINE + "\npass" * 400),
    act(command="ls"),
    say("tool", "three files"),
    act(path="shop/cart.py", old=LINE),
]


def folded_to(*messages: Json, context: int = 1000) -> tally.Outcome:
    views = {2: WORK[:2], 4: WORK[:4], 6: [*WORK[:2], *messages]}
    t = Trajectory("work", "agent", WORK, [], results_as_user=False)
    return tally.outcome([Replay(t, context, views, 0, Counter())], steps=10)


def loaded(data: bytes) -> Trajectory:
    with TemporaryDirectory() as folder:
        path = Path(folder, "work.json")
        path.write_bytes(data)
        return load(path)


class Measure(unittest.TestCase):
    def test_a_fold_scores_the_needed_facts_that_it_shows(self) -> None:
        result = folded_to(say("user", "Read shop/cart.py"), *WORK[4:6])
        (fold,) = result.folds
        expected = {Fact("path", "shop/cart.py"): "agent", Fact("line", LINE): "result"}
        self.assertEqual(fold.needed, expected)
        self.assertEqual(tally.mean_of_folds(result.folds, "keepwarm"), 0.5)
        self.assertEqual((result.withheld, tally.faults(result)), ([], []))

    def test_a_cut_result_is_withheld_only_if_it_had_room(self) -> None:
        cut = [WORK[4], say("tool", "three")]
        self.assertEqual([at for _, at in folded_to(*cut).withheld], [5])
        self.assertEqual(folded_to(*cut, context=30).withheld, [])

    def test_a_run_without_a_fold_fails(self) -> None:
        self.assertIn("nothing was folded", tally.faults(folded_to(*WORK[2:6]))[0])


class Files(unittest.TestCase):
    def test_every_form_gives_the_same_messages(self) -> None:
        bare = json.dumps(WORK, indent=1)
        windows = [bare.replace("\n", "\r\n").encode(name) for name in ("utf-8-sig", "utf-16")]
        request = json.dumps({"model": "local", "messages": WORK}).encode()
        for data in (bare.encode(), *windows, request, lzma.compress(request)):
            self.assertEqual(loaded(data).messages, WORK)

    def test_results_come_as_user_messages_after_calls_in_text(self) -> None:
        def check(reply: str, expected: bool, **stated: bool) -> None:
            messages = [*WORK[:2], say("assistant", reply), say("user", "three files")]
            data = json.dumps({"messages": messages, **stated}).encode()
            self.assertEqual(loaded(data).results_as_user, expected)

        check("```bash\nls\n```", True)
        check("```bash\nls\n```", False, results_as_user=False)
        check("Which sum?", False)

    def test_a_bad_file_is_refused_with_its_cause(self) -> None:
        for data, cause in [
            (b"", "empty"),
            (b"[{", "not JSON"),
            (b"[\xff]", "not utf-8"),
            (lzma.compress(b"[]")[:20], "cut short"),
            (b"{}", "neither an array"),
            (b"[]", "no user message"),
            (b"[1]", "message 1 is not an object"),
            (b'[{"role": "user", "content": 1}]', "`content`"),
            (b'[{"role": "assistant", "tool_calls": [{}]}]', "tool call"),
            (b'[{"role": "user"}]', "no assistant message"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(BadRecording, cause):
                loaded(data)
