//! A table that forgets the entries that have gone unused longest, many at a time.

use ahash::{AHashMap, AHashSet};

use crate::recording::Id;

pub struct Generations<V> {
    recent: AHashMap<Id, V>,
    older: AHashMap<Id, V>,
}

impl<V> Default for Generations<V> {
    fn default() -> Self {
        Self {
            recent: AHashMap::new(),
            older: AHashMap::new(),
        }
    }
}

impl<V> Generations<V> {
    pub fn get(&self, id: Id) -> Option<&V> {
        self.recent.get(&id).or_else(|| self.older.get(&id))
    }

    pub fn remove(&mut self, id: Id) -> Option<V> {
        self.recent.remove(&id).or_else(|| self.older.remove(&id))
    }

    pub fn insert(&mut self, id: Id, value: V) {
        self.recent.insert(id, value);
    }

    /// Drops the older entries, if there are this many recent ones to take their place.
    pub fn age_at(&mut self, most: usize) {
        if self.recent.len() >= most {
            self.older = std::mem::take(&mut self.recent);
        }
    }

    pub fn entry(&mut self, id: Id, most: usize) -> &mut V
    where
        V: Default,
    {
        self.age_at(most);
        let recent = self.recent.entry(id);
        recent.or_insert_with(|| self.older.remove(&id).unwrap_or_default())
    }

    pub fn forget(&mut self, unused: &AHashSet<Id>) {
        self.recent.retain(|id, _| !unused.contains(id));
        self.older.retain(|id, _| !unused.contains(id));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Id, &V)> {
        self.recent.iter().chain(&self.older)
    }
}
