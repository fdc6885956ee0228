//! The JSON in the store's notes, which must stay as released versions wrote it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::plan::Snapshot;
use crate::plan::snapshot_files::RecentWrites;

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
fn snapshots_and_the_bytes_written_keep_their_form() {
    let without_images = serde_json::from_str::<Snapshot>(SNAPSHOT).unwrap();
    assert_eq!((&*without_images.tokens, without_images.images_end), (&[1, 2, 300][..], 0));
    read_and_written_alike::<Snapshot>(&SNAPSHOT.replace(r#""odds""#, r#""images_end":2,"odds""#));
    read_and_written_alike::<RecentWrites>(r#"{"472222":1216}"#);
}
