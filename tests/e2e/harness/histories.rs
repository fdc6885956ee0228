//! Histories made at random from every form that the official SDKs' types allow. `scripts/sdks/histories.py` lists those.

use serde_json::{Value, json};

use super::{Api, Client, user};

pub const FORMS: &str = include_str!("../../fixtures/histories.jsonl");

/// Every form is in one of the sessions, each of which grows by a few forms and a prompt at a time.
pub async fn assert_no_session_gets_stuck(client: &Client, seed: u64) {
    const FORMS_IN_A_STEP: usize = 6;
    const STEPS: usize = 4;

    let mut random = fastrand::Rng::with_seed(seed);
    for api in Api::ALL {
        let all = FORMS.lines().map(|line| serde_json::from_str::<(String, Value)>(line).unwrap());
        let mut forms = Vec::from_iter(all.filter(|(name, _)| *name == format!("{api:?}")).map(|(_, form)| form));
        random.shuffle(&mut forms);
        for session in forms.chunks(FORMS_IN_A_STEP * STEPS) {
            let mut history = vec![user(&format!("Session {}", random.u64(..)))];
            for step in [&[][..]].into_iter().chain(session.chunks(FORMS_IN_A_STEP)) {
                history.extend(step.iter().cloned().chain([user("Go on")]));
                let answer = api.ask(client, &history, false).await;
                assert!(answer.status.is_success(), "{api:?}, seed {seed}: {}\nafter {}", answer.text, json!(step));
                history.extend(api.echo(&answer));
            }
        }
    }
}
