//! Merges lists, watch events and the responses to single requests, which can overtake one another,
//! into one history for each object that only moves forward. It keeps versions, and not the objects.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{Event, Resource};
use crate::api::{Name, Object, ObjectName, Version};

pub(super) struct Store {
    resource: Resource,
    objects: BTreeMap<ObjectName, Known>,
    /// Every change up to here has been delivered.
    pub(super) position: Version,
    /// Counts the lists that were begun.
    list: u32,
    /// The namespace of the last object. Objects share this string, which saves memory and cache misses.
    namespace: Name,
}

struct Known {
    uid: Name,
    version: Version,
    /// The last list that had it.
    list: u32,
    /// A request found it gone, and the watch has yet to say so.
    found_deleted: bool,
    /// The object has been delivered at this version. After [`Store::skip_to`] only its version is known.
    delivered: bool,
}

impl Store {
    pub(super) const OBJECTS_MAX: usize = 1_000_000;

    pub(super) fn new(resource: Resource) -> Self {
        Self {
            resource,
            objects: BTreeMap::new(),
            position: Version(0),
            list: 0,
            namespace: Name::default(),
        }
    }

    pub(super) fn version(&self, name: &ObjectName) -> Option<Version> {
        self.objects.get(name).filter(|known| !known.found_deleted).map(|known| known.version)
    }

    pub(super) fn has_room_for(&self, object: &Object) -> bool {
        self.objects.len() < Self::OBJECTS_MAX || self.objects.contains_key(&object.name())
    }

    pub(super) fn into_deletions(self) -> impl Iterator<Item = Event> {
        let present = self.objects.into_iter().filter(|(_, known)| !known.found_deleted);
        present.map(move |(name, _)| self.resource.gone(name))
    }

    pub(super) fn begin_list(&mut self) {
        self.list += 1;
    }

    pub(super) fn listed(&mut self, object: Object) -> Option<Event> {
        self.offer(object, Some(self.list))
    }

    /// Whatever a complete list lacks is gone, unless it is newer than the list.
    pub(super) fn end_list(&mut self, version: Version, events: &mut impl Extend<Event>) {
        self.position = version;
        self.objects.retain(|name, known| {
            let exists = known.list == self.list || known.version > version;
            if !exists && !known.found_deleted {
                events.extend([self.resource.gone(name.clone())]);
            }
            exists
        });
    }

    pub(super) fn watched(&mut self, object: Object) -> Option<Event> {
        self.position = self.position.max(object.metadata.resource_version);
        self.offer(object, None)
    }

    pub(super) fn deleted(&mut self, object: &Object) -> Option<Event> {
        let version = object.metadata.resource_version;
        self.position = self.position.max(version);
        let Entry::Occupied(entry) = self.objects.entry(object.name()) else { return None };
        if entry.get().version > version {
            return None;
        }
        let (name, known) = entry.remove_entry();
        if known.found_deleted { None } else { Some(self.resource.gone(name)) }
    }

    /// Handles an object that a request other than the list or the watch has returned.
    pub(super) fn returned(&mut self, object: Object) -> Option<Event> {
        let label = |key| object.metadata.labels.get(key).map(String::as_str);
        let watched = self.resource.selector().is_none_or(|(key, value)| label(key) == Some(value));
        // The watch has passed this version, and may have seen the object deleted since.
        if watched && object.metadata.resource_version <= self.position {
            return None;
        }
        self.offer(object, None)
    }

    /// Drops the changes before `version`, which a write of ours has overtaken.
    pub(super) fn skip_to(&mut self, name: &ObjectName, version: Version) {
        if let Some(known) = self.objects.get_mut(name) {
            known.delivered &= version <= known.version;
            known.version = known.version.max(version);
        }
    }

    /// Handles a 404. That speaks only of the version that the store `held` when the request was sent,
    /// because anything that has arrived since may have been created after the server answered.
    pub(super) fn found_absent(
        &mut self,
        name: &ObjectName,
        held: Option<Version>,
    ) -> Option<Event> {
        let known = self
            .objects
            .get_mut(name)
            .filter(|known| !known.found_deleted && Some(known.version) == held)?;
        known.found_deleted = true;
        Some(self.resource.gone(name.clone()))
    }

    fn offer(&mut self, mut object: Object, list: Option<u32>) -> Option<Event> {
        if self.namespace != object.metadata.namespace {
            self.namespace = object.metadata.namespace;
        }
        object.metadata.namespace = self.namespace.clone();
        let uid = object.metadata.uid.clone();
        let version = object.metadata.resource_version;
        match self.objects.entry(object.name()) {
            Entry::Vacant(entry) => {
                let list = list.unwrap_or(0);
                entry.insert(Known { uid, version, list, found_deleted: false, delivered: true });
            }
            Entry::Occupied(entry) => {
                let known = entry.into_mut();
                known.list = list.unwrap_or(known.list);
                // Most objects in a relist are unchanged, and delivering them all again would fragment the heap.
                let repeats = list.is_some() && known.delivered && version == known.version;
                if version < known.version || (known.uid == uid && (known.found_deleted || repeats))
                {
                    return None;
                }
                *known =
                    Known { uid, version, list: known.list, found_deleted: false, delivered: true };
            }
        }
        Some(self.resource.changed(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Kind;

    fn function(uid: &str, version: u64) -> Object {
        let mut object = Object::default();
        object.metadata.uid = uid.into();
        object.metadata.resource_version = Version(version);
        object
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let mut store = Store::new(Kind::Function.into());
        assert!(store.watched(function("a", 10)).is_some());
        assert!(store.deleted(&function("a", 11)).is_some());
        assert!(store.returned(function("a", 10)).is_none());
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_reply() {
        let mut store = Store::new(Kind::Function.into());
        assert!(store.returned(function("b", 12)).is_some());
        assert!(store.watched(function("a", 10)).is_none());
        assert!(store.deleted(&function("a", 11)).is_none());
        assert_eq!(store.version(&ObjectName::default()), Some(Version(12)));
    }

    #[test]
    fn a_relist_delivers_only_what_has_not_been_seen() {
        let mut store = Store::new(Kind::Function.into());
        let twice = [10, 10].map(|version| store.listed(function("a", version)).is_some());
        assert_eq!(twice, [true, false]);
        store.skip_to(&ObjectName::default(), Version(11));
        assert!(store.listed(function("a", 11)).is_some());
    }

    #[test]
    fn a_late_not_found_does_not_remove_a_newer_object() {
        let mut store = Store::new(Kind::Function.into());
        store.watched(function("a", 10));
        assert!(store.found_absent(&ObjectName::default(), None).is_none());
        assert!(store.found_absent(&ObjectName::default(), Some(Version(10))).is_some());
        assert!(store.watched(function("a", 11)).is_none());
        assert!(store.watched(function("b", 13)).is_some());
    }
}
