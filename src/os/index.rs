// SPDX-License-Identifier: GPL-2.0

//! A container of items in groups. Each group has its items by key, and a queue of some of them.
//! An item that is *armed* is also in an interval tree that all groups share.
//!
//! One allocation holds an item and all its links, so that nothing here allocates, and an item
//! costs less than it would in the `kernel` crate's `RBTree` and `List`.

use core::{
    mem::{offset_of, replace},
    ptr::{null_mut, NonNull},
};

pub(crate) use super::intervals::Lane;
use super::{
    error::{Result, EEXIST, EINVAL},
    interface::Payer,
    intervals::{Interval, Intervals},
    map::{Loose, Map, Node},
};
use crate::protocol::event::Span;

/// The number of group ids. An item has two bytes for its group's id and its lane.
pub(crate) const GROUPS: u16 = 1 << 14;
const IN_FIRST_LANE: u16 = GROUPS;
const IN_SECOND_LANE: u16 = GROUPS << 1;

#[repr(C)]
struct Linked<T> {
    /// First, so that its address is that of the whole.
    interval: Interval,
    previous: *mut ItemNode<T>,
    next: *mut ItemNode<T>,
    value: T,
    /// The group's id, and one of the lanes' bits if the item is armed.
    place: u16,
}

type ItemNode<T> = Node<Linked<T>>;

/// An item that is in no index.
///
/// # Invariants
///
/// Its `place` is zero, its queue links are null, and its interval is not empty.
pub(crate) struct Item<T>(Loose<Linked<T>>);

impl<T> Item<T> {
    /// The size of the allocation.
    pub(crate) const SIZE: usize = Loose::<Linked<T>>::SIZE;

    /// Fails with `EINVAL` if `span` is empty.
    #[inline]
    pub(crate) fn new(key: u64, span: Span, value: T) -> Result<Self> {
        if span.start >= span.end {
            return Err(EINVAL);
        }
        let linked = Linked {
            interval: Interval {
                start: span.start as usize,
                last: span.end as usize - 1,
                ..Default::default()
            },
            previous: null_mut(),
            next: null_mut(),
            value,
            place: 0,
        };
        // INVARIANT: Set just above.
        Ok(Self(Loose::new(key, linked, Payer::Cgroup)?))
    }

    pub(crate) fn value(&mut self) -> &mut T {
        &mut self.0.value().value
    }
}

/// # Invariants
///
/// The queue runs through `queued` of the `items`, from `front` to `back`, with null ends. The
/// other items have null queue links.
struct Members<G, T> {
    items: Map<Linked<T>>,
    front: *mut ItemNode<T>,
    back: *mut ItemNode<T>,
    queued: usize,
    value: G,
}

/// A group that is in no index, and so has no items.
pub(crate) struct LooseGroup<G, T>(Loose<Members<G, T>>);

impl<G, T> LooseGroup<G, T> {
    pub(crate) fn new(value: G) -> Result<Self> {
        let members = Members {
            items: Map::new(),
            front: null_mut(),
            back: null_mut(),
            queued: 0,
            value,
        };
        Ok(Self(Loose::new(0, members, Payer::Cgroup)?))
    }
}

/// # Invariants
///
/// - Each item's `place` has the key of the group that holds it, which is below [`GROUPS`].
/// - `armed` holds just the items whose `place` names a lane, each in that lane.
pub(crate) struct Index<G, T> {
    groups: Map<Members<G, T>>,
    armed: Intervals,
}

// SAFETY: It owns all that its pointers lead to, and the values there are `Send`.
unsafe impl<G: Send, T: Send> Send for Index<G, T> {}

impl<G, T> Index<G, T> {
    pub(crate) fn new() -> Self {
        Self {
            groups: Map::new(),
            armed: Intervals::new(),
        }
    }

    /// Gives the group back if the id is in use or too large.
    pub(crate) fn add_group(
        &mut self,
        id: u16,
        mut group: LooseGroup<G, T>,
    ) -> Result<(), LooseGroup<G, T>> {
        if id >= GROUPS {
            return Err(group);
        }
        group.0.set_key(id.into());
        self.groups.insert(group.0).map_err(LooseGroup)
    }

    /// Removes a group, unless it has items.
    pub(crate) fn remove_group(&mut self, id: u16) -> Option<LooseGroup<G, T>> {
        let is_empty = self.groups.get(id.into())?.items.len() == 0;
        is_empty.then(|| self.groups.remove(id.into()).map(LooseGroup))?
    }

    #[inline]
    pub(crate) fn group(&mut self, id: u16) -> Option<Group<'_, G, T>> {
        Some(Group {
            members: self.groups.get(id.into())?,
            armed: &mut self.armed,
            id,
        })
    }

    /// The lowest id in use that is not below `least`.
    pub(crate) fn first_group(&self, least: u16) -> Option<u16> {
        self.groups.first_key(least.into()).map(|id| id as u16)
    }

    /// Whether an earlier walk showed that no armed item overlaps `span`.
    #[inline]
    pub(crate) fn is_in_known_gap(&self, span: Span) -> bool {
        self.armed.is_in_known_gap(span)
    }

    /// Begins a walk over the armed items that overlap `span`, from `lane` on, and ends any other.
    /// Returns whether there are any.
    #[inline]
    pub(crate) fn begin_walk(&mut self, span: Span, lane: Lane) -> bool {
        self.armed.begin_walk(span, lane)
    }

    /// The walk's next item. Items may come and go between steps.
    #[inline]
    pub(crate) fn step(&mut self) -> Option<Entry<'_, G, T>> {
        let interval = self.armed.step()?;
        // SAFETY: By the invariants the interval starts the value of one of our items' nodes.
        let node = unsafe { interval.byte_sub(offset_of!(ItemNode<T>, value)) };
        let node = node.cast::<ItemNode<T>>();
        // SAFETY: As above.
        let place = unsafe { (*node.as_ptr()).value.place };
        let group = self.group(place % GROUPS)?;
        // INVARIANT: By ours, that is the group which holds it.
        Some(Entry { group, node })
    }
}

/// A group in an index.
///
/// # Invariants
///
/// `members` has the key `id` in the index that `armed` is part of.
pub(crate) struct Group<'a, G, T> {
    members: &'a mut Members<G, T>,
    armed: &'a mut Intervals,
    id: u16,
}

impl<G, T> Group<'_, G, T> {
    pub(crate) fn id(&self) -> u16 {
        self.id
    }

    pub(crate) fn value(&mut self) -> &mut G {
        &mut self.members.value
    }

    pub(crate) fn len(&self) -> usize {
        self.members.items.len()
    }

    pub(crate) fn queued(&self) -> usize {
        self.members.queued
    }

    /// The lowest key in use that is not below `least`.
    pub(crate) fn first_key(&self, least: u64) -> Option<u64> {
        self.members.items.first_key(least)
    }

    /// Adds the item, neither armed nor queued. Gives it back if its key is in use.
    pub(crate) fn insert(&mut self, item: Item<T>) -> Result<Entry<'_, G, T>, Item<T>> {
        let node = self.members.items.link(item.0).map_err(Item)?;
        // SAFETY: We own the node now, and nothing borrows it.
        unsafe { (*node.as_ptr()).value.place = self.id };
        Ok(self.entry(node))
    }

    pub(crate) fn get(&mut self, key: u64) -> Option<Entry<'_, G, T>> {
        let node = self.members.items.find(key)?;
        Some(self.entry(node))
    }

    /// The item at the front of the queue.
    pub(crate) fn front(&mut self) -> Option<Entry<'_, G, T>> {
        let node = NonNull::new(self.members.front)?;
        Some(self.entry(node))
    }

    /// Each caller passes one of this group's items.
    fn entry(&mut self, node: NonNull<ItemNode<T>>) -> Entry<'_, G, T> {
        let group = Group {
            members: self.members,
            armed: self.armed,
            id: self.id,
        };
        Entry { group, node }
    }
}

/// An item in an index.
///
/// # Invariants
///
/// `group` holds `node`. Borrowing the group excludes every other use of the node.
pub(crate) struct Entry<'a, G, T> {
    group: Group<'a, G, T>,
    node: NonNull<ItemNode<T>>,
}

impl<'a, G, T> Entry<'a, G, T> {
    fn node(&self) -> &ItemNode<T> {
        // SAFETY: By the invariants the node is live, and only we can change it.
        unsafe { self.node.as_ref() }
    }

    fn linked(&mut self) -> *mut Linked<T> {
        // SAFETY: By the invariants the node is live.
        unsafe { &raw mut (*self.node.as_ptr()).value }
    }

    pub(crate) fn key(&self) -> u64 {
        self.node().key
    }

    pub(crate) fn span(&self) -> Span {
        let interval = &self.node().value.interval;
        Span {
            start: interval.start as u64,
            end: interval.last as u64 + 1,
        }
    }

    /// The values of the group and of the item.
    pub(crate) fn values(&mut self) -> (&mut G, &mut T) {
        let linked = self.linked();
        // SAFETY: By the invariants the node is live and ours. It is no part of the group's value.
        (self.group.value(), unsafe { &mut (*linked).value })
    }

    pub(crate) fn into_group(self) -> Group<'a, G, T> {
        self.group
    }

    pub(crate) fn lane(&self) -> Option<Lane> {
        match self.node().value.place & !(GROUPS - 1) {
            0 => None,
            IN_FIRST_LANE => Some(Lane::First),
            _ => Some(Lane::Second),
        }
    }

    /// Arms the item, unless it is armed already.
    pub(crate) fn arm(&mut self, lane: Lane) {
        if self.lane().is_some() {
            return;
        }
        let linked = self.linked();
        // SAFETY: The node is live, and by the index's invariants in no lane. It never moves, and
        // `remove` disarms it before it can be freed, unless the trees are dropped with it.
        unsafe {
            (*linked).place |= match lane {
                Lane::First => IN_FIRST_LANE,
                Lane::Second => IN_SECOND_LANE,
            };
            self.group.armed.insert(linked.cast(), lane);
        }
    }

    pub(crate) fn disarm(&mut self) {
        let Some(lane) = self.lane() else {
            return;
        };
        let linked = self.linked();
        // SAFETY: The node is live, and by the index's invariants in that lane.
        unsafe {
            self.group.armed.remove(linked.cast(), lane);
            (*linked).place %= GROUPS;
        }
    }

    fn is_queued(&self) -> bool {
        !self.node().value.previous.is_null() || self.group.members.front == self.node.as_ptr()
    }

    /// Joins the back of the queue, unless it is queued already.
    pub(crate) fn enqueue(&mut self) {
        if self.is_queued() {
            return;
        }
        let (node, linked) = (self.node.as_ptr(), self.linked());
        let members = &mut *self.group.members;
        let back = replace(&mut members.back, node);
        // SAFETY: The node is live, `back` is null or another live node, and nothing borrows them.
        unsafe {
            (*linked).previous = back;
            *back
                .as_mut()
                .map_or(&mut members.front, |back| &mut back.value.next) = node;
        }
        members.queued += 1;
    }

    pub(crate) fn dequeue(&mut self) {
        if !self.is_queued() {
            return;
        }
        let linked = self.linked();
        let members = &mut *self.group.members;
        // SAFETY: The node is live, its neighbours are null or other live nodes, and nothing
        // borrows them.
        unsafe {
            let previous = replace(&mut (*linked).previous, null_mut());
            let next = replace(&mut (*linked).next, null_mut());
            *previous
                .as_mut()
                .map_or(&mut members.front, |node| &mut node.value.next) = next;
            *next
                .as_mut()
                .map_or(&mut members.back, |node| &mut node.value.previous) = previous;
        }
        members.queued -= 1;
    }

    /// Gives the item the next key and a new span, and leaves it neither armed nor queued. Fails
    /// with `EEXIST` if that key is in use or there is none, and with `EINVAL` if `span` is empty.
    #[inline]
    pub(crate) fn renew(&mut self, span: Span) -> Result {
        if span.start >= span.end {
            return Err(EINVAL);
        }
        // SAFETY: By the invariants the node is in this map, and only we can borrow it.
        if !unsafe { self.group.members.items.step_key(self.node) } {
            return Err(EEXIST);
        }
        self.disarm();
        self.dequeue();
        let linked = self.linked();
        // SAFETY: The node is live and ours, and its interval is in no tree.
        let interval = unsafe { &mut (*linked).interval };
        (interval.start, interval.last) = (span.start as usize, span.end as usize - 1);
        Ok(())
    }

    pub(crate) fn remove(mut self) -> Item<T> {
        self.disarm();
        self.dequeue();
        // SAFETY: By the invariants the node is in this map.
        let mut loose = unsafe { self.group.members.items.unlink(self.node) };
        loose.value().place = 0;
        // INVARIANT: Disarmed and dequeued just above.
        Item(loose)
    }
}
