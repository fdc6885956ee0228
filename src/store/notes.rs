//! Named values that outlive the process: what was learnt about an engine, and its snapshot files.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, StoreError};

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
