//! The JSON in the store's notes, which must stay as released versions wrote it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::plan::snapshot_files::RecentWrites;
use crate::plan::{EngineProfile, Reuse, Snapshot};

const PROFILE: &str = concat!(
    r#"{"model":"000102030405060708090a0b0c0d0e0f","slots":4,"context":32768,"rewinds":false,"sweeps":true,"#,
    r#""shared_pool":true,"ram_bytes":8589934592,"#,
    r#""files":{"fixed_bytes":1024,"bytes_per_token":64,"checkpoints":"Stale"}}"#
);
const SNAPSHOT: &str = concat!(
    r#"{"number":3,"model":"000102030405060708090a0b0c0d0e0f","tokens":[1,2,300],"odds":[[7,-0.5]],"bytes":1216,"#,
    r#""modified":1700000000000000,"checkpoints":[2],"junction":true,"used":12.5,"owner":null,"is_forgotten":false}"#
);

#[track_caller]
fn read_and_written_alike<T: Serialize + DeserializeOwned>(json: &str) -> T {
    let value = serde_json::from_str(json).unwrap();
    assert_eq!(serde_json::to_string(&value).unwrap(), json);
    value
}

#[test]
fn a_profile_has_its_reuse_under_rewinds() {
    let reuse = |json: &str| read_and_written_alike::<EngineProfile>(json).reuse;
    assert_eq!(reuse(PROFILE), Reuse::Checkpoints);
    assert_eq!(reuse(&PROFILE.replace(r#""rewinds":false"#, r#""rewinds":true"#)), Reuse::Anywhere);
}

#[test]
fn snapshots_and_the_bytes_written_keep_their_form() {
    assert_eq!(*read_and_written_alike::<Snapshot>(SNAPSHOT).tokens, [1, 2, 300]);
    read_and_written_alike::<RecentWrites>(r#"{"472222":1216}"#);
}
