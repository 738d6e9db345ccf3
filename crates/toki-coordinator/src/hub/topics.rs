//! A map of watch channels, each of which exists only while somebody holds it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::watch;

/// A shared value that subscribers can watch for changes.
pub(crate) type Topic<V> = Arc<watch::Sender<V>>;

/// Topics by key, held weakly.
pub(super) struct Topics<K, V>(Mutex<HashMap<K, Weak<watch::Sender<V>>>>);

impl<K, V> Default for Topics<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Default> Topics<K, V> {
    /// Returns the key's topic, creating it if nobody holds one.
    pub(super) fn get(&self, key: &K) -> Topic<V> {
        let mut topics = self.0.lock();
        topics.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let topic = Topic::default();
            topics.insert(key.clone(), Arc::downgrade(&topic));
            topic
        })
    }

    /// Wakes the subscribers of this key's topic.
    pub(super) fn notify(&self, key: &K) {
        if let Some(topic) = self.0.lock().get(key).and_then(Weak::upgrade) {
            topic.send_modify(|_| ());
        }
    }

    /// Returns the keys of the topics that have not been pruned.
    pub(super) fn keys(&self) -> Vec<K> {
        self.0.lock().keys().cloned().collect()
    }

    /// Removes the entries of topics that nobody holds.
    pub(super) fn prune(&self) {
        self.0.lock().retain(|_, topic| topic.strong_count() > 0);
    }
}
