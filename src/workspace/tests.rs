//! Snapshots and restores of real folders, which shell commands change.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;

use super::entry::Name;
use super::*;

/// `work` is watched, and `outside` lies beside it.
struct Lab {
    home: TempDir,
    workspace: Workspace,
}

/// Every path's type and mode, and its content or target.
type State = BTreeMap<PathBuf, (u32, Vec<u8>)>;

impl Lab {
    fn new(script: &str) -> Self {
        let home = TempDir::with_prefix("keepwarm-test-").unwrap();
        let root = home.path().canonicalize().unwrap().join("work");
        fs::create_dir(&root).unwrap();
        let workspace = Workspace::new(root.clone(), root.join("data"), Repository(home.path().join("private.git")));
        let lab = Self { home, workspace };
        lab.sh("mkdir ../outside; echo precious > ../outside/f");
        lab.sh(script);
        lab
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        let prelude = "umask 022; big() { dd if=/dev/zero of=$1 bs=$((2097152 + ${2:-1})) count=1; }
            commit() { git add -A; git -c user.name=t -c user.email=t commit -qm t; }";
        let output = command.args(["-ec", &format!("{prelude}\n{script}")]).current_dir(&self.workspace.root).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn snapshot(&mut self) -> SnapshotId {
        self.workspace.snapshot().unwrap()
    }

    /// Gives the paths that were left.
    fn restore(&mut self, target: &SnapshotId) -> Vec<String> {
        let present = self.snapshot();
        let plan = self.workspace.plan(&present, target).unwrap();
        let failed = self.workspace.restore(&plan, Digest::random()).unwrap();
        assert!(failed.is_empty(), "{failed:?}");
        plan.untouched.into_iter().map(|file| file.path).collect()
    }

    /// With the user's repositories, and all that lies outside.
    fn state(&self) -> State {
        let (mut state, mut paths) =
            (State::new(), vec![self.workspace.root.clone(), self.home.path().join("outside")]);
        while let Some(path) = paths.pop() {
            let facts = path.symlink_metadata().unwrap();
            let mut content = Vec::new();
            if facts.is_dir() {
                paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if facts.is_symlink() {
                content = path.read_link().unwrap().into_os_string().into_encoded_bytes();
            } else if facts.is_file() {
                content = blake3::hash(&fs::read(&path).unwrap()).as_bytes()[..4].into();
            }
            state.insert(path, (facts.mode(), content));
        }
        state
    }
}

/// The change is undone exactly, and made again exactly. Gives it in words.
#[track_caller]
fn round_trip(setting: &str, change: &str) -> Vec<String> {
    let mut lab = Lab::new(setting);
    let earlier = (lab.state(), lab.snapshot());
    lab.sh(change);
    let later = (lab.state(), lab.snapshot());
    assert_ne!(earlier.0, later.0);
    for (state, snapshot) in [&earlier, &later] {
        assert_eq!(lab.restore(snapshot), [""; 0], "{change}");
        assert_eq!(&lab.state(), state, "{change}");
    }
    lab.workspace.repository.changes(&earlier.1, &later.1, false).unwrap().iter().map(ToString::to_string).collect()
}

/// Undoing the change leaves these paths and says so, and `check` holds afterwards.
#[track_caller]
fn leaves(setting: &str, change: &str, paths: &[&str], check: &str) {
    let mut lab = Lab::new(setting);
    let earlier = lab.snapshot();
    lab.sh(change);
    assert_eq!(lab.restore(&earlier), paths, "{change}");
    lab.sh(check);
}

#[test]
#[ignore = "needs git"]
fn edits_modes_deletions_and_renames_come_back() {
    let changes = round_trip(
        "git init -q; mkdir -p src/old secret; echo a > src/a; echo b > src/old/b; echo c > run; commit
         echo key > secret/key; chmod 600 secret/key; chmod 700 secret; big limit 0; mkdir empty; : > nothing",
        "echo A > src/a; chmod 600 src/a; mv src/old src/new; chmod 751 run; rm -r secret limit nothing; rmdir empty; mkdir -p made/deep
         ln -s nowhere link; chmod 750 src",
    );
    let expected = [
        "deleted empty/",
        "deleted limit",
        "added   link (symbolic link)",
        "added   made/deep/",
        "deleted nothing",
        "changed run (mode 644 to 751)",
        "deleted secret/key",
        "changed src/ (mode 755 to 750)",
        "changed src/a (content, and mode 644 to 600)",
        "renamed src/new/b (from src/old/b)",
    ];
    assert_eq!(changes, expected);
}

#[test]
#[ignore = "needs git"]
#[cfg(target_os = "linux")]
fn any_name_will_do() {
    let names =
        r#"'naïve 日本語' "$(printf 'a\377b')" "$(printf 'two\nlines')" '"q\' ' ' -x 'in x' '*' .GIT git~1 ':(top)'"#;
    // In a repository, git is asked about each untracked name.
    for start in ["true", "git init -q"] {
        let changes = round_trip(
            &format!(r#"{start}; for n in {names}; do mkdir -- "$n"; echo "$n" > "$n/$n"; done"#),
            &format!("rm -r -- {names}"),
        );
        for shown in ["deleted naïve 日本語/naïve 日本語", r"deleted a\xffb/a\xffb", r"deleted two\nlines/two\nlines"]
        {
            assert!(changes.contains(&shown.into()), "{changes:?}");
        }
    }
}

#[test]
#[ignore = "needs git"]
fn anything_may_become_anything_and_no_link_is_followed() {
    let forms = [
        "echo file > x",
        "mkdir x; echo inner > x/f",
        "mkdir x",
        "ln -s ../outside x",
        "ln -s ../outside/f x",
        "mkdir x; ln -s ../../outside/f x/f",
    ];
    for (index, earlier) in forms.iter().enumerate() {
        for later in &forms[index + 1..] {
            round_trip(&format!("git init -q; {earlier}; git add -A"), &format!("rm -r x; {later}"));
        }
    }
    round_trip("echo mine > x", "rm x; ln ../outside/f x");
}

#[test]
#[ignore = "needs git"]
fn nothing_of_the_users_converts_a_file_or_is_run() {
    // The state includes `.git`, and the mark that any of these programs would leave outside.
    round_trip(
        r#"git init -q; printf 'a\r\nb\n$Id$' > mixed; commit; echo later >> mixed
           git -c user.name=t -c user.email=t stash -q
           echo '* text eol=lf ident filter=spy diff=spy' > .gitattributes
           printf '#!/bin/sh\ntouch "%s/../outside/ran"\n' "$PWD" > .git/spy; chmod +x .git/spy; mkdir -p .git/hooks
           for hook in post-index-change reference-transaction post-checkout; do cp .git/spy .git/hooks/$hook; done
           for key in core.fsmonitor filter.spy.clean filter.spy.smudge diff.spy.textconv; do git config $key "$PWD/.git/spy"; done
           git config core.autocrlf true; git config core.worktree "$PWD/../outside""#,
        r#"test ! -e ../outside/ran; printf '\r\n\377\n' > mixed"#,
    );
}

#[test]
#[ignore = "needs git"]
fn tracked_files_count_even_if_ignored_and_so_do_nested_repositories() {
    let changes = round_trip(
        "git init -q; echo '*.gen' > .gitignore; echo 1 > kept.gen; git add -f kept.gen
         git init -q --separate-git-dir .git/module sub; (cd sub; echo 1 > f; commit); git add sub
         git init -q nested; echo 1 > nested/f.gen; git init -q --bare bare.git",
        "echo 2 > kept.gen; echo 2 > sub/f; echo new > sub/g; rm nested/f.gen",
    );
    assert_eq!(changes, ["changed kept.gen", "deleted nested/f.gen", "changed sub/f", "added   sub/g"]);
    leaves("git init -q --bare bare.git", "touch bare.git/refs/x", &[], "test -e bare.git/refs/x");
    leaves("", "git init -q clone; touch clone/f", &[], "test ! -e clone/f; test -e clone/.git/HEAD");
}

#[test]
#[ignore = "needs git"]
fn every_kind_of_ignore_rule_holds() {
    let (made, there) = ("touch a b; mkdir -p data; touch data/db", "test -e a; test ! -e b; test -e data/db");
    for setting in [
        "echo a > .gitignore",
        "git init -q; mkdir -p .git/info; echo a > .git/info/exclude",
        "git init -q; echo a > ../rules; git config core.excludesFile \"$PWD/../rules\"",
        "git init -q ..; echo /work/a > ../.gitignore; touch other",
        "git init -q ..; echo '*' > ../.gitignore; echo a > .gitignore",
        "mkdir .git; echo a > .gitignore",
    ] {
        leaves(setting, made, &[], there);
    }
}

#[test]
#[ignore = "needs git"]
fn a_folder_is_not_taken_for_ignored_because_all_its_files_are() {
    let setting = "git init -q; printf '%s\\n' deps/ '*.csv' '!keep.csv' > .gitignore; mkdir -p web/deps sets
                   touch web/app $(seq -f web/deps/%g 99) $(seq -f sets/%g.csv 999)";
    assert_eq!(round_trip(setting, "rm web/app; echo 1 > sets/keep.csv"), ["added   sets/keep.csv", "deleted web/app"]);
}

#[test]
#[ignore = "needs git"]
fn a_folder_that_forbids_writing_is_no_obstacle() {
    round_trip("mkdir lib", "echo 1 > lib/new; mkdir made; echo 1 > made/f; chmod 555 lib made");
}

#[test]
#[ignore = "needs git"]
fn what_has_no_copy_is_never_replaced() {
    let is_big = "test $(wc -c < x) -gt 2097152";
    leaves("echo 1 > x", "big x", &["x"], is_big);
    leaves("", "big x", &["x"], is_big);
    leaves("mkdir x; echo 1 > x/f", "rm -r x; big x", &["x"], is_big);
    leaves("echo 1 > x", "echo 2 > x; echo x > .gitignore", &["x"], "grep 2 x; test ! -e .gitignore");
    leaves("echo 1 > x", "rm x; mkfifo x", &["x"], "test -p x");
    let ignoring = "echo '*.o' > .gitignore; echo 1 > x";
    leaves(ignoring, "rm x; mkdir x; touch x/a.o x/a.c", &["x"], "test -e x/a.o; test -e x/a.c");
    leaves(ignoring, "mkdir y; touch y/a.o y/a.c", &[], "test -e y/a.o; test ! -e y/a.c");
    let behind_link = "rm -r x; ln -s ../outside x; echo x > .gitignore";
    leaves("mkdir x; echo 1 > x/f; echo 1 > x/g", behind_link, &["x"], "grep precious x/f; test ! -e x/g");
    let crowded = "echo 2 > x/f; rm x/g; touch $(seq -f x/%g 99); echo x > .gitignore";
    leaves("mkdir x; echo 1 > x/f; echo 1 > x/g", crowded, &["x/f"], "grep 2 x/f; grep 1 x/g; test -e x/99");
}

#[test]
#[ignore = "needs git"]
fn what_was_not_covered_then_is_not_taken_for_new() {
    leaves("echo .env > .gitignore; echo key > .env", "mv .env settings", &[".env"], "test ! -e settings");
    leaves("big x", "echo small > x", &["x"], "grep small x");
    leaves("echo .env > .gitignore; touch .env", "rm .gitignore", &[".env"], "test -e .env; test -e .gitignore");
    let packages = "mkdir deps; touch $(seq -f deps/%g 99); echo deps > .gitignore";
    leaves(packages, "rm .gitignore", &["deps"], "test -e deps/99");
    let logs = "echo '*.log' > .gitignore; mkdir logs; touch logs/a.log";
    leaves(logs, "touch logs/new", &[], "test ! -e logs/new; test -e logs/a.log");
}

#[test]
#[ignore = "needs git"]
fn what_changes_after_the_plan_is_left_and_reported() {
    let mut lab = Lab::new("mkdir d; echo 1 > d/f; echo 1 > edited; echo 1 > deleted; echo 1 > fine");
    let earlier = lab.snapshot();
    lab.sh("rm d/f deleted; echo 2 > edited; echo 2 > added; echo 2 > fine");
    let present = lab.snapshot();
    let plan = lab.workspace.plan(&present, &earlier).unwrap();
    lab.sh("rmdir d; ln -s ../outside d; for f in edited added deleted; do echo 3 > $f; done");
    let failed: Vec<_> =
        lab.workspace.restore(&plan, Digest::random()).unwrap().into_iter().map(|file| file.path).collect();
    assert_eq!(failed, ["added", "d/f", "deleted", "edited"]);
    assert_eq!(lab.sh("cat added deleted edited d/f fine; ls -A | grep -c ."), "3\n3\n3\nprecious\n1\n5\n");
}

#[test]
#[ignore = "needs git"]
fn a_restore_is_taken_back_from_wherever_it_stopped_and_later_edits_stay() {
    let mut lab =
        Lab::new("mkdir -m 750 swap gone; echo 1 | tee edited mode deleted swap/f gone/f other; ln -s a link");
    let earlier = lab.snapshot();
    lab.sh(
        "rm -r deleted swap gone other link; mkdir other; echo 2 | tee edited added swap other/f link; chmod +x mode",
    );
    let (present, before, id) = (lab.snapshot(), lab.state(), Digest::random());
    let stored = serde_json::to_string(&lab.workspace.plan(&present, &earlier).unwrap()).unwrap();
    let plan: Plan = serde_json::from_str(&stored).unwrap();
    for count in 0..=plan.moves.len() {
        let part = Plan::from(Vec::from_iter(plan.moves.clone().into_iter().take(count)));
        lab.workspace.restore(&part, id).unwrap();
        lab.sh(&format!("touch .keepwarm-{id}; if test -d gone; then touch gone/.keepwarm-{id}; fi"));
        assert!(lab.workspace.take_back(&plan, id).unwrap().is_empty());
        assert_eq!(lab.state(), before, "after {count} moves");
    }
    lab.workspace.restore(&plan, id).unwrap();
    lab.sh("echo mine | tee edited gone/new");
    let left: Vec<_> = lab.workspace.take_back(&plan, id).unwrap().into_iter().map(|file| file.path).collect();
    assert_eq!(left, ["edited", "gone"]);
    assert_eq!(lab.sh("cat edited gone/* added swap"), "mine\nmine\n2\n2\n");
}

#[test]
#[ignore = "needs git"]
fn a_file_whose_copy_is_lost_is_not_deleted() {
    let mut lab = Lab::new("");
    let earlier = lab.snapshot();
    lab.sh("echo only > f");
    let present = lab.snapshot();
    lab.sh("rm -f ../private.git/objects/$(git hash-object f | sed 's|..|&/|')");
    let failed = lab.workspace.restore(&lab.workspace.plan(&present, &earlier).unwrap(), Digest::random()).unwrap();
    assert!(failed[0].reason.contains("missing or damaged"), "{failed:?}");
    lab.sh("grep only f");
}

#[test]
#[ignore = "needs git"]
fn a_write_that_keeps_size_and_time_is_seen_and_a_new_process_agrees() {
    let mut lab = Lab::new("echo 1 > f; touch -t 200001010000 f");
    let earlier = lab.snapshot();
    // As if the snapshot had been made long after the write.
    let late = SystemTime::now() + std::time::Duration::from_secs(60);
    let mut seen = scan(&lab.workspace, &Scan::default(), late).unwrap();
    lab.sh(
        "touch ../tick; until touch ../tock; test ../tock -nt ../tick; do :; done; echo 2 > f; touch -t 200001010000 f",
    );
    lab.workspace.last.iter_mut().for_each(|(_, last)| std::mem::swap(last, &mut seen));
    let later = lab.snapshot();
    assert_ne!(later, earlier);
    lab.workspace.last = None;
    assert_eq!(lab.snapshot(), later);
}

#[test]
#[ignore = "needs git"]
fn pruning_keeps_only_what_is_wanted() {
    let mut lab = Lab::new("echo first > f");
    let first = lab.snapshot();
    lab.sh("echo password > f");
    lab.snapshot();
    lab.sh("echo third > f");
    let (third, all) =
        (lab.snapshot(), "git -C ../private.git cat-file --batch-all-objects --batch | grep -ax '[a-z]*'");
    let texts = |lab: &Lab| ["first", "password", "third"].map(|text| lab.sh(all).contains(text));
    assert_eq!(texts(&lab), [true; 3]);
    lab.workspace.prune(&[first.clone(), third]).unwrap();
    assert_eq!(texts(&lab), [true, false, true]);
    lab.workspace.prune(std::slice::from_ref(&first)).unwrap();
    assert_eq!(texts(&lab), [true, false, false]);
    lab.restore(&first);
    lab.sh("grep first f");
    lab.workspace.prune(&[]).unwrap();
    lab.sh("test ! -e ../private.git");
}

#[test]
fn a_stored_name_cannot_lead_out_of_the_folder() {
    let name = Name(b"in x/\xff file644 y".into());
    assert_eq!(Name::from_stored(&name.stored(Kind::File(0o640))), Some((name, Kind::File(0o640))));
    for stored in ["in ../file644 x", "file644 ..", "in /file644 x", "link a/file644 x", "x", "file x", "in x"] {
        assert_eq!(Name::from_stored(stored.as_bytes()), None, "{stored}");
    }
}
