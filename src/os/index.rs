// SPDX-License-Identifier: GPL-2.0

//! A container whose items are in a tree by key, and optionally in an interval tree and a queue.
//!
//! One allocation holds an item and all its links, so that nothing here allocates, and an item
//! costs less than it would in the `kernel` crate's `RBTree` and `List`.
//!
//! C headers: `include/linux/rbtree.h`, `include/linux/interval_tree.h`

use core::{
    cmp::Ordering,
    marker::PhantomData,
    mem::offset_of,
    ptr::{self, null_mut},
};

use super::{
    backend::{boxed, tree, yield_cpu, Boxed},
    error::{Result, EINVAL},
};
use crate::protocol::event::Span;

// The interval tree stores addresses as `unsigned long`.
const _: () = assert!(usize::BITS == u64::BITS);

/// As `RB_CLEAR_NODE` does, marks a node that is in no tree. This cannot be a parent pointer.
const NOT_IN_TREE: usize = usize::MAX;

#[repr(C)]
struct Node<T> {
    /// First, so that its address, and that of its `rb`, are the node's.
    by_span: tree::interval_tree_node,
    by_key: tree::rb_node,
    key: u64,
    previous: *mut Node<T>,
    next: *mut Node<T>,
    value: T,
}

impl<T> Node<T> {
    fn from_key_link(link: *mut tree::rb_node) -> *mut Self {
        link.wrapping_byte_sub(offset_of!(Self, by_key)).cast()
    }
}

/// An item that is in no index.
///
/// # Invariants
///
/// The node is marked [`NOT_IN_TREE`], and its queue links are null.
pub(crate) struct Item<T>(Boxed<Node<T>>);

impl<T> Item<T> {
    /// The size of the allocation.
    pub(crate) const SIZE: usize = size_of::<Node<T>>();

    /// Fails with `EINVAL` if `span` is empty.
    pub(crate) fn new(key: u64, span: Span, value: T) -> Result<Self> {
        if span.start >= span.end {
            return Err(EINVAL);
        }
        let mut by_span = tree::interval_tree_node::default();
        by_span.rb.__rb_parent_color = NOT_IN_TREE;
        by_span.start = span.start as usize;
        by_span.last = span.end as usize - 1;
        let node = Node {
            by_span,
            by_key: Default::default(),
            key,
            previous: null_mut(),
            next: null_mut(),
            value,
        };
        // INVARIANT: Set just above.
        Ok(Self(boxed(node)?))
    }

    /// An item that is only ever looked up by its key.
    pub(crate) fn keyed(key: u64, value: T) -> Result<Self> {
        Self::new(key, Span { start: 0, end: 1 }, value)
    }

    pub(crate) fn value(&mut self) -> &mut T {
        &mut self.0.value
    }
}

/// The container. An item that is in the interval tree is *armed*.
///
/// # Invariants
///
/// - `by_key` owns `len` nodes, each from a `Boxed`. `by_span` and the queue link only those.
/// - A node is in `by_span` unless it is marked [`NOT_IN_TREE`].
/// - The queue runs from `front` to `back` with null ends. Other nodes have null queue links.
/// - No armed item overlaps `gap`.
pub(crate) struct Index<T> {
    by_key: tree::rb_root,
    by_span: tree::rb_root_cached,
    gap: Span,
    front: *mut Node<T>,
    back: *mut Node<T>,
    len: usize,
    queued: usize,
    _owns: PhantomData<T>,
}

// SAFETY: It owns its nodes, and so its values, which are `Send`.
unsafe impl<T: Send> Send for Index<T> {}

impl<T> Index<T> {
    pub(crate) fn new() -> Self {
        // INVARIANT: There are no nodes.
        Self {
            by_key: Default::default(),
            by_span: Default::default(),
            gap: Span::default(),
            front: null_mut(),
            back: null_mut(),
            len: 0,
            queued: 0,
            _owns: PhantomData,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn queued(&self) -> usize {
        self.queued
    }

    /// Adds the item, neither armed nor queued. Gives it back if its key is in use.
    pub(crate) fn insert(&mut self, item: Item<T>) -> Result<Entry<'_, T>, Item<T>> {
        let Err((parent, link)) = self.search(item.0.key) else {
            return Err(item);
        };
        let node = Boxed::into_raw(item.0);
        // SAFETY: `search` found this empty link of `parent`, and the tree has not changed since.
        // INVARIANT: The tree owns the node now. As an `Item`, it was neither armed nor queued.
        unsafe {
            tree::rb_link_node(&raw mut (*node).by_key, parent, link);
            tree::rb_insert_color(&raw mut (*node).by_key, &mut self.by_key);
        }
        self.len += 1;
        Ok(Entry { index: self, node })
    }

    pub(crate) fn get(&mut self, key: u64) -> Option<Entry<'_, T>> {
        let node = self.search(key).ok()?;
        Some(Entry { index: self, node })
    }

    /// The item at the front of the queue.
    pub(crate) fn front(&mut self) -> Option<Entry<'_, T>> {
        let node = self.front;
        (!node.is_null()).then_some(Entry { index: self, node })
    }

    /// Whether an armed item overlaps `span`. Constant time while queries stay in one gap.
    #[inline]
    pub(crate) fn overlaps(&mut self, span: Span) -> bool {
        span.start < span.end && !self.gap.contains(span) && !self.find_gap(span)
    }

    /// Visits each armed item that overlaps `span`.
    pub(crate) fn for_each_overlap(&mut self, span: Span, mut visit: impl FnMut(Entry<'_, T>)) {
        if span.start >= span.end {
            return;
        }
        let (start, last) = (span.start as usize, span.end as usize - 1);
        // SAFETY: By the invariants the tree is valid.
        let mut next = unsafe { tree::interval_tree_iter_first(&mut self.by_span, start, last) };
        while !next.is_null() {
            let node = next.cast();
            // SAFETY: `next` is in the tree. Its successor stays there during the visit, because
            // an entry can take only its own node out.
            next = unsafe { tree::interval_tree_iter_next(next, start, last) };
            visit(Entry { index: self, node });
        }
    }

    /// Returns the node with `key`, or else the parent and the empty link where it belongs.
    fn search(
        &mut self,
        key: u64,
    ) -> Result<*mut Node<T>, (*mut tree::rb_node, *mut *mut tree::rb_node)> {
        let mut parent = null_mut();
        let mut link = &raw mut self.by_key.rb_node;
        // SAFETY: `link` is the root's or a node's, and by the invariants leads to a node or null.
        unsafe {
            while !(*link).is_null() {
                parent = *link;
                let node = Node::<T>::from_key_link(parent);
                link = match key.cmp(&(*node).key) {
                    Ordering::Less => &raw mut (*parent).rb_left,
                    Ordering::Greater => &raw mut (*parent).rb_right,
                    Ordering::Equal => return Ok(node),
                };
            }
        }
        Err((parent, link))
    }

    /// If no armed item overlaps `span`, remembers the whole gap around it and returns true.
    fn find_gap(&mut self, span: Span) -> bool {
        type Interval = tree::interval_tree_node;
        let mut gap = Span {
            start: 0,
            end: u64::MAX,
        };
        let mut link = self.by_span.rb_root.rb_node;
        // SAFETY: By the invariants each link is null or starts a live node.
        while let Some(node) = unsafe { link.cast::<Interval>().as_ref() } {
            if node.start as u64 >= span.end {
                gap.end = node.start as u64;
                link = node.rb.rb_left;
                continue;
            }
            // This node and its left subtree start before the span ends, so they overlap it
            // unless they all end before it starts.
            // SAFETY: As above.
            let left = unsafe { node.rb.rb_left.cast::<Interval>().as_ref() };
            let last = left.map_or(node.last, |left| left.__subtree_last.max(node.last)) as u64;
            if last >= span.start {
                return false;
            }
            gap.start = gap.start.max(last + 1);
            link = node.rb.rb_right;
        }
        // INVARIANT: Every armed item ends by `gap.start` or starts at `gap.end` or later.
        self.gap = gap;
        true
    }
}

impl<T> Drop for Index<T> {
    /// May sleep, since there can be millions of items.
    fn drop(&mut self) {
        // SAFETY: By the invariants the tree is valid.
        let mut next = unsafe { tree::rb_first_postorder(&self.by_key) };
        while !next.is_null() {
            let node = Node::<T>::from_key_link(next);
            // SAFETY: `next` is live, and a post-order walk never returns to a node it has left.
            next = unsafe { tree::rb_next_postorder(next) };
            // SAFETY: The tree owned this box, and is not used again.
            drop(unsafe { Boxed::from_raw(node) });
            yield_cpu();
        }
    }
}

/// An item in an index.
///
/// # Invariants
///
/// `index` owns `node`.
pub(crate) struct Entry<'a, T> {
    index: &'a mut Index<T>,
    node: *mut Node<T>,
}

impl<T> Entry<'_, T> {
    fn node(&self) -> &Node<T> {
        // SAFETY: The node is live, and only changes through `index`, which we have borrowed.
        unsafe { &*self.node }
    }

    pub(crate) fn key(&self) -> u64 {
        self.node().key
    }

    pub(crate) fn span(&self) -> Span {
        Span {
            start: self.node().by_span.start as u64,
            end: self.node().by_span.last as u64 + 1,
        }
    }

    pub(crate) fn value(&mut self) -> &mut T {
        // SAFETY: The node is live, and our borrow of `index` is exclusive.
        unsafe { &mut (*self.node).value }
    }

    fn is_armed(&self) -> bool {
        self.node().by_span.rb.__rb_parent_color != NOT_IN_TREE
    }

    fn is_queued(&self) -> bool {
        !self.node().previous.is_null() || ptr::eq(self.index.front, self.node)
    }

    pub(crate) fn arm(&mut self) {
        if self.is_armed() {
            return;
        }
        let (span, gap) = (self.span(), &mut self.index.gap);
        if span.start < gap.end && gap.start < span.end {
            // INVARIANT: Nothing overlaps an empty gap.
            *gap = Span::default();
        }
        // SAFETY: The node is live, and not in the tree. Linking it overwrites the mark.
        unsafe { tree::interval_tree_insert(self.node.cast(), &mut self.index.by_span) };
    }

    pub(crate) fn disarm(&mut self) {
        if !self.is_armed() {
            return;
        }
        // SAFETY: The node is live, and in this tree.
        unsafe {
            tree::interval_tree_remove(self.node.cast(), &mut self.index.by_span);
            (*self.node).by_span.rb.__rb_parent_color = NOT_IN_TREE;
        }
    }

    /// Joins the back of the queue, unless it is queued already.
    pub(crate) fn enqueue(&mut self) {
        if self.is_queued() {
            return;
        }
        let back = core::mem::replace(&mut self.index.back, self.node);
        // SAFETY: The node is live, `back` is null or another live node, and nothing borrows them.
        unsafe {
            (*self.node).previous = back;
            *back
                .as_mut()
                .map_or(&mut self.index.front, |back| &mut back.next) = self.node;
        }
        self.index.queued += 1;
    }

    pub(crate) fn dequeue(&mut self) {
        if !self.is_queued() {
            return;
        }
        // SAFETY: The node is live, its neighbours are null or other live nodes, and nothing
        // borrows them.
        unsafe {
            let previous = core::mem::replace(&mut (*self.node).previous, null_mut());
            let next = core::mem::replace(&mut (*self.node).next, null_mut());
            *previous
                .as_mut()
                .map_or(&mut self.index.front, |node| &mut node.next) = next;
            *next
                .as_mut()
                .map_or(&mut self.index.back, |node| &mut node.previous) = previous;
        }
        self.index.queued -= 1;
    }

    pub(crate) fn remove(mut self) -> Item<T> {
        self.disarm();
        self.dequeue();
        self.index.len -= 1;
        // SAFETY: The node is in this tree, which owned its box. No other link to it is left.
        // INVARIANT: Disarmed and dequeued just above.
        unsafe {
            tree::rb_erase(&raw mut (*self.node).by_key, &mut self.index.by_key);
            Item(Boxed::from_raw(self.node))
        }
    }
}
