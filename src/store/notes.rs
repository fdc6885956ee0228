//! Named values that outlive the process: what was learnt about an engine, and its snapshot files.

use std::sync::Arc;

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::schema::Label;
use super::{Store, StoreError, scrub};

/// The notes of one owner. They only ever save time, so one that cannot be read counts as absent.
#[derive(Clone)]
pub struct Notes {
    store: Arc<Store>,
    owner: String,
    /// The stores of other API keys.
    keyed: Vec<Arc<Store>>,
}

impl Notes {
    pub fn new(store: Arc<Store>, owner: String, tenants: &[Arc<Store>]) -> Self {
        let keyed = tenants.iter().filter(|other| !Arc::ptr_eq(other, &store)).cloned().collect();
        Self { store, owner, keyed }
    }

    /// The notes of a part of this owner. The empty name gives the owner's own.
    pub fn within(&self, part: &str) -> Self {
        Self { owner: format!("{} {part}", self.owner).trim_end().into(), ..self.clone() }
    }

    /// The stored value; or `value`, which is then stored.
    pub async fn get_or_put(&self, name: &'static str, value: String) -> String {
        let row = (self.owner.clone(), name, serde_json::Value::from(value.as_str()).to_string());
        _ = self.store.run(move |db| Ok(db.execute("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", row)?)).await;
        self.get(name).await.pop().unwrap_or(value)
    }

    pub fn put(&self, name: &str, value: impl Serialize + Send + 'static) {
        let (owner, name) = (self.owner.clone(), name.to_owned());
        self.store.write(move |db| {
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", (owner, name, serde_json::to_string(&value)?))?;
            Ok(())
        });
    }

    /// It goes to the store that has its conversation or kept prefix, or else to the main one.
    pub async fn record(&self, warming: super::Warming) {
        let sql = "SELECT 1 FROM conversations WHERE id = ?1 UNION ALL SELECT 1 FROM kept WHERE id = ?1";
        let (line, mut home) = (warming.line, &self.store);
        for store in &self.keyed {
            if store.run(move |db| Ok(db.prepare_cached(sql)?.exists([line])?)).await.unwrap_or(false) {
                home = store;
            }
        }
        home.write(move |db| warming.write(db));
    }

    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// Lets `strip` take text out of every owner's notes that match, and gives them all. Follow it with [`Self::scrub`].
    pub async fn erase<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        pattern: &'static str,
        strip: impl Fn(&mut T) -> bool + Send + Sync + 'static,
    ) -> Result<Vec<(Self, T)>, StoreError> {
        let list = move |db: &Connection| {
            let mut query = db.prepare("SELECT owner, name FROM notes WHERE name GLOB ?")?;
            Ok(query.query_map([pattern], |row| row.try_into())?.collect::<Result<Vec<(String, String)>, _>>()?)
        };
        let (strip, mut all) = (Arc::new(strip), Vec::new());
        // A note may be long, so each takes a job of its own.
        for (owner, name) in self.store.run(list).await? {
            let (notes, strip) = (Self { owner: owner.clone(), ..self.clone() }, strip.clone());
            let erase = move |db: &Connection| {
                // Even if it is not changed, as its earlier states may lie in the journal.
                scrub::demand(db)?;
                let sql = "SELECT json FROM notes WHERE owner = ? AND name = ?";
                let json: Label = db.query_row(sql, (&owner, &name), |row| row.get(0))?;
                let Ok(mut value) = serde_json::from_str(&json.0) else { return Ok(None) };
                if strip(&mut value) {
                    let row = (serde_json::to_string(&value)?, owner, name);
                    db.execute("UPDATE notes SET json = ? WHERE owner = ? AND name = ?", row)?;
                }
                Ok(Some(value))
            };
            all.extend(self.store.run(erase).await?.map(|value| (notes, value)));
        }
        Ok(all)
    }

    pub async fn scrub(&self) -> Result<(), StoreError> {
        self.store.scrub().await
    }

    /// The notes whose names match a pattern in which `*` stands for any text.
    pub async fn get<T: DeserializeOwned + Send + 'static>(&self, pattern: &str) -> Vec<T> {
        let (owner, pattern) = (self.owner.clone(), pattern.to_owned());
        let read = self.store.run(move |db| {
            let mut query = db.prepare("SELECT json FROM notes WHERE owner = ? AND name GLOB ?")?;
            let texts = query.query_map((owner, pattern), |row| row.get::<_, String>(0))?;
            Ok::<_, StoreError>(texts.flatten().filter_map(|json| serde_json::from_str(&json).ok()).collect())
        });
        read.await.unwrap_or_default()
    }
}
