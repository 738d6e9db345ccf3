//! Values that can be watched by key, and that exist only while somebody holds them.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::watch;

pub(crate) type Topic<V> = Arc<watch::Sender<V>>;

pub(super) struct Topics<K, V>(Mutex<HashMap<K, Weak<watch::Sender<V>>>>);

impl<K, V> Default for Topics<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Default> Topics<K, V> {
    pub(super) fn get(&self, key: &K) -> Topic<V> {
        let mut topics = self.0.lock();
        topics.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let topic = Topic::default();
            topics.insert(key.clone(), Arc::downgrade(&topic));
            topic
        })
    }

    /// Wakes whoever watches this key.
    pub(super) fn announce(&self, key: &K) {
        if let Some(topic) = self.0.lock().get(key).and_then(Weak::upgrade) {
            topic.send_modify(|_| ());
        }
    }

    pub(super) fn prune(&self) {
        self.0.lock().retain(|_, topic| topic.strong_count() > 0);
    }
}
