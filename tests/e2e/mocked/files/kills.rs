//! A restore is all or nothing across SIGKILL.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use super::*;

const ROUTE: &str = "/keepwarm/v1/conversations/latest/restore";
const TAKEN_BACK: &str = "was cut short, and has been taken back";
const FOLD: &str = "and so were the files in";
const PATHS: usize = 150;

/// Every path's mode and content.
fn state(root: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in root.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        all.extend(path.is_dir().then(|| state(&path)).into_iter().flatten());
        all.insert(path.clone(), (path.metadata().unwrap().permissions().mode(), fs::read(path).unwrap_or_default()));
    }
    all
}

/// Makes each path a file, a folder with files or nothing, whatever it was.
fn shuffle(root: &Path, random: &mut fastrand::Rng) {
    for path in (0..PATHS).map(|number| root.join(format!("p{number}"))) {
        _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        let files = match random.u8(..4) {
            0 => Vec::new(),
            1 => vec![path.join("x"), path.join(format!("in/{}", random.u8(..2)))],
            _ => vec![path],
        };
        for file in files {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, random.u8(..8).to_string()).unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode([0o644, 0o700][random.usize(..2)])).unwrap();
        }
    }
}

/// `KEEPWARM_KILLS` says how many. Every third is in a redo.
#[tokio::test]
#[ignore = "needs git"]
async fn after_a_kill_at_any_moment_the_folder_is_whole_and_the_model_is_told_the_truth() {
    let kills = std::env::var("KEEPWARM_KILLS").map_or(6, |count| count.parse().unwrap());
    let (mut agent, mut random) = (Agent::watched(Home::new()).await, fastrand::Rng::with_seed(1));
    let (rewind, redo) = (json!({"to": {"steps": 1}}), json!({"to": "redo"}));
    let (mut inside, mut torn, mut done) = (0, 0, 0);
    for round in 0..kills {
        agent.messages = vec![agent.messages[0].clone(), user(&format!("Shuffle the shop, round {round}"))];
        let (old, id) = (state(&agent.shop), format!("call_of_round_{round}"));
        agent.hear(calling(&[&id])).await;
        shuffle(&agent.shop, &mut random);
        agent.messages.push(result(&id, "It is shuffled."));
        let (new, began) = (state(&agent.shop), Instant::now());
        agent.proxy.post(ROUTE, &rewind).await.ok();
        let (usual, is_redo) = (began.elapsed(), round % 3 == 2);
        if !is_redo {
            agent.proxy.post(ROUTE, &redo).await.ok();
        }

        let (order, before, after) = if is_redo { (&redo, &old, &new) } else { (&rewind, &new, &old) };
        let last_write = || agent.shop.metadata().unwrap().modified().unwrap();
        let (untouched, aims_at_writing) = (last_write(), random.u8(..3) > 0);
        let answer = tokio::spawn(Answer::if_any(agent.proxy.posting(ROUTE, order.to_string())));
        // Most of a restore's time goes to its snapshot, in which a kill does no harm.
        while aims_at_writing && last_write() == untouched && !answer.is_finished() {
            tokio::task::yield_now().await;
        }
        tokio::time::sleep(usual.mul_f64(random.f64()) / if aims_at_writing { 5 } else { 1 }).await;
        agent.proxy.kill();
        let was_acknowledged = answer.await.unwrap().map(Answer::ok).is_some();
        torn += usize::from(![before, after].contains(&&state(&agent.shop)));
        agent.proxy.restart().await;

        let (now, is_taken_back) = (state(&agent.shop), agent.proxy.log().contains(TAKEN_BACK));
        assert!(now == *before || now == *after, "round {round} has left a mixture");
        assert!(if now == *after { !is_taken_back } else { !was_acknowledged }, "round {round}");
        let sent = agent.go_on().await;
        assert_eq!([sent.contains(FOLD), sent.contains("It is shuffled.")], [now == old, now == new], "{sent}");
        assert!(!sent.contains("<keepwarm>"), "{sent}");
        (inside, done) = (inside + usize::from(is_taken_back), done + usize::from(now == *after));
    }
    eprintln!(
        "{kills} kills: {inside} inside a restore, {torn} of them with the folder half changed; {done} after its end"
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn taking_back_keeps_what_was_changed_by_hand_in_between() {
    // A restore reads two copies for each file, so this one stops in the third file.
    let script = r#"case "$*" in
        *cat-file*) n=0; while read -r id; do n=$((n + 1)); test $n = 6 && hold; echo "$id"; done | git "$@";;
        *) exec git "$@";; esac"#;
    let mut agent = Agent::watched(home_with_git(script)).await;
    agent.step(&["a", "b", "c", "d"].map(|name| (name, "old\n"))).await;
    agent.step(&["a", "b", "c", "d"].map(|name| (name, "new\n"))).await;
    let (hold, held) = (agent.proxy.home.write("hold", ""), agent.proxy.home.path("held"));
    let _answer = tokio::spawn(Answer::if_any(agent.proxy.posting(ROUTE, json!({"to": {"steps": 1}}).to_string())));
    eventually("git is held", async || held.exists()).await;
    agent.proxy.kill();
    fs::remove_file(hold).unwrap();
    assert_mentions(&agent.files(), &[".keepwarm-", "a=old\nb=old\nc=new\nd=new\n"]);

    fs::write(agent.shop.join("b"), "mine\n").unwrap();
    fs::remove_file(agent.shop.join("d")).unwrap();
    agent.proxy.restart().await;
    assert_eq!(agent.files(), "a=new\nb=mine\nc=new\n");
    assert_mentions(&agent.proxy.log(), &[TAKEN_BACK, "b: it has been changed since"]);
    assert!(!has_own_text(&agent.go_on().await));
    agent.proxy.restart().await;
    assert!(!agent.proxy.log().contains(TAKEN_BACK));
}
