"""The demo's conversation: a code review with a fork, a return and an engine restart.

The sizes matter. The part before the fork is over half of the whole, so llama-server overwrites
the rest in place, as it does in a long session. That rest is large enough to be worth saving.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    name: str
    text: str
    follows: str | None = None
    """The step whose reply this one answers."""
    restart_first: bool = False


SYSTEM = '''\
You are a careful programmer who reviews changes to ledger, a small Python library that keeps
the accounts of a village bicycle workshop. Volunteers run it on one old laptop, which is often
switched off without warning. Answer in one short sentence.

The rules of the project:
- Money is a whole number of cents. Never use a float for an amount.
- The journal only grows. A mistake is corrected by a new entry, never by editing an old one.
- Every entry moves money from one account to another, so all balances add up to zero.
- Use the standard library only, because the laptop is rarely online.
- An error message names the file and the line, so that a volunteer can fix it alone.

This is ledger/journal.py as it stands:

```python
import csv
from dataclasses import dataclass
from datetime import date
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    day: date
    source: str
    target: str
    cents: int
    note: str


class Journal:
    """All entries, oldest first, kept in one CSV file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries = list(self.read()) if path.exists() else []

    def read(self):
        with self.path.open(newline="") as file:
            for day, source, target, cents, note in csv.reader(file):
                yield Entry(date.fromisoformat(day), source, target, int(cents), note)

    def add(self, entry: Entry) -> None:
        if entry.cents <= 0:
            raise ValueError("an amount must be positive")
        if entry.source == entry.target:
            raise ValueError("an entry needs two different accounts")
        with self.path.open("a", newline="") as file:
            row = [entry.day, entry.source, entry.target, entry.cents, entry.note]
            csv.writer(file).writerow(row)
        self.entries.append(entry)

    def balance(self, account: str) -> int:
        received = sum(e.cents for e in self.entries if e.target == account)
        paid = sum(e.cents for e in self.entries if e.source == account)
        return received - paid
```

The accounts in use are till, bank, parts, rent, repairs and donations. The treasurer prints a
report on the first Monday of each month and compares it with the bank statement by hand.
'''

STEPS = [
    Step(
        "first question",
        """\
The till was one cent short on Saturday, and I think the command line is to blame. It turns
what a volunteer types into cents like this:

```python
def parse_amount(text: str) -> int:
    return int(float(text.replace(",", ".")) * 100)
```

Somebody sold a brake cable for 4.35 and the journal says 434. Most other prices come out right,
which is why nobody noticed for a year. The volunteers type amounts with a comma or with a full
stop, and some leave the cents out altogether. Why does this function lose a cent?""",
    ),
    Step(
        "a fix",
        """\
I have rewritten it without floats. It splits the text at the separator and treats both halves
as whole numbers:

```python
def parse_amount(text: str) -> int:
    euros, _, cents = text.strip().replace(",", ".").partition(".")
    if not euros.isdigit() or len(cents) > 2:
        raise ValueError(f"{text!r} is not an amount")
    return int(euros) * 100 + int(cents.ljust(2, "0"))
```

A single digit after the separator means tens of cents, so it is padded on the right. A minus
sign is refused, since the order of the accounts gives the direction. Is this version correct?""",
        follows="first question",
    ),
    Step(
        "its tests",
        """\
Here are the tests that I wrote for it. They all pass on the workshop laptop:

```python
class ParseAmount(unittest.TestCase):
    def test_the_brake_cable(self):
        self.assertEqual(parse_amount("4.35"), 435)

    def test_a_comma_and_one_digit(self):
        self.assertEqual(parse_amount("12,5"), 1250)

    def test_three_decimals_are_refused(self):
        with self.assertRaises(ValueError):
            parse_amount("1.005")
```

I would like one more, for a mistake that a tired volunteer might make. What should it check?""",
        follows="a fix",
    ),
    Step(
        "old entries",
        """\
Now for the entries that are already wrong. We kept the paper receipts, so I know the true
amounts. As the journal only grows, I plan to add one correction for each:

```python
def correct(journal: Journal, wrong: Entry, true_cents: int) -> None:
    missing = true_cents - wrong.cents
    note = f"corrects {wrong.day}: {wrong.note}"
    journal.add(Entry(date.today(), wrong.source, wrong.target, missing, note))
```

There are about forty of them. The laptop might be switched off halfway through, and then I
would have to start the script again. What happens if it runs twice?""",
        follows="its tests",
    ),
    Step(
        "fork",
        """\
Before I write a parser of my own, let me try another way. The standard library has a decimal
module, which does exact arithmetic on numbers written in base ten:

```python
from decimal import Decimal


def parse_amount(text: str) -> int:
    return int(Decimal(text.replace(",", ".")) * 100)
```

It is shorter and changes only one word of the old code. On the other hand it accepts a minus
sign, an exponent and any number of decimals, and silently drops a fraction of a cent. Is the
decimal module the better choice for us?""",
        follows="first question",
    ),
    Step(
        "back to main",
        """\
I have made the correction safe to repeat. It now looks for its own note in the journal before
it adds anything:

```python
def correct(journal: Journal, wrong: Entry, true_cents: int) -> None:
    note = f"corrects {wrong.day}: {wrong.note}"
    if any(entry.note == note for entry in journal.entries):
        return
    missing = true_cents - wrong.cents
    journal.add(Entry(date.today(), wrong.source, wrong.target, missing, note))
```

We sometimes sell two identical brake cables on one day. Would the second one be corrected?""",
        follows="old entries",
    ),
    Step(
        "after a restart",
        """\
I am back from lunch, and the corrections are in. The till now agrees with the journal to the
cent, for the first time since last spring. The treasurer will see forty tiny entries in the next
report and wonder what they are, so I want to leave her a note on the desk.

She does not program and has no wish to learn about binary fractions. She needs to know that the
program sometimes recorded one cent too little, that no money was ever missing, that each wrong
entry has been checked against its paper receipt, and that it cannot happen again. The old
reports stay as they were printed. How would you begin the note?""",
        follows="back to main",
        restart_first=True,
    ),
]
