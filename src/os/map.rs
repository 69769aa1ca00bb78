// SPDX-License-Identifier: GPL-2.0

//! A red-black tree by `u64` key, whose nodes are allocated before they go in and freed after they
//! come out. So it can be changed under a spinlock.
//!
//! C header: `include/linux/rbtree.h`

use core::{
    marker::PhantomData,
    ptr::{null_mut, NonNull},
};

use super::{
    backend::{boxed, tree, Boxed},
    error::Result,
    interface::Payer,
};

#[repr(C)]
pub(super) struct Node<V> {
    /// First, so that its address is the node's.
    link: tree::rb_node,
    pub(super) key: u64,
    pub(super) value: V,
}

/// A key and a value that are in no map.
pub(crate) struct Loose<V>(Boxed<Node<V>>);

impl<V> Loose<V> {
    /// The size of the allocation.
    pub(crate) const SIZE: usize = size_of::<Node<V>>();

    #[inline]
    pub(crate) fn new(key: u64, value: V, payer: Payer) -> Result<Self> {
        let link = tree::rb_node::default();
        Ok(Self(boxed(Node { link, key, value }, payer)?))
    }

    pub(crate) fn value(&mut self) -> &mut V {
        &mut self.0.value
    }

    pub(super) fn set_key(&mut self, key: u64) {
        self.0.key = key;
    }
}

/// # Invariants
///
/// `root` is a valid tree that owns `len` nodes, each from a [`Loose`]. A node never moves.
pub(crate) struct Map<V> {
    root: tree::rb_root,
    len: usize,
    _owns: PhantomData<V>,
}

// SAFETY: It owns its nodes, and so its values, which are `Send`.
unsafe impl<V: Send> Send for Map<V> {}

/// A node, or else the parent and the empty link where it would be.
type Found<V> = Result<NonNull<Node<V>>, (*mut tree::rb_node, *mut *mut tree::rb_node)>;

impl<V> Map<V> {
    pub(crate) fn new() -> Self {
        // INVARIANT: There are no nodes.
        Self {
            root: tree::rb_root::default(),
            len: 0,
            _owns: PhantomData,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn get(&mut self, key: u64) -> Option<&mut V> {
        let node = self.find(key)?;
        // SAFETY: We own the node, and are borrowed exclusively for as long as its value is.
        Some(unsafe { &mut (*node.as_ptr()).value })
    }

    /// Gives the node back if its key is in use.
    pub(crate) fn insert(&mut self, loose: Loose<V>) -> Result<(), Loose<V>> {
        self.link(loose).map(drop)
    }

    pub(crate) fn remove(&mut self, key: u64) -> Option<Loose<V>> {
        let node = self.find(key)?;
        // SAFETY: Just found in this map.
        Some(unsafe { self.unlink(node) })
    }

    /// The lowest key that is not below `least`.
    pub(crate) fn first_key(&self, least: u64) -> Option<u64> {
        let (mut best, mut next) = (None, self.root.rb_node.cast::<Node<V>>());
        while !next.is_null() {
            // SAFETY: By the invariants each link is null or starts a live node.
            let (key, link) = unsafe { ((*next).key, &(*next).link) };
            if key >= least {
                best = Some(key);
            }
            next = if key >= least {
                link.rb_left
            } else {
                link.rb_right
            }
            .cast();
        }
        best
    }

    pub(super) fn find(&mut self, key: u64) -> Option<NonNull<Node<V>>> {
        self.search(key).ok()
    }

    /// As [`Self::insert`], but tells where the node is.
    pub(super) fn link(&mut self, loose: Loose<V>) -> Result<NonNull<Node<V>>, Loose<V>> {
        let Err((parent, link)) = self.search(loose.0.key) else {
            return Err(loose);
        };
        let node = Boxed::into_raw(loose.0);
        self.len += 1;
        // SAFETY: `search` found this empty link of `parent`, and the tree has not changed since.
        // A box is not null.
        // INVARIANT: The tree owns the node now.
        unsafe {
            tree::rb_link_node(node.cast(), parent, link);
            tree::rb_insert_color(node.cast(), &mut self.root);
            Ok(NonNull::new_unchecked(node))
        }
    }

    /// # Safety
    ///
    /// `node` is in this map.
    pub(super) unsafe fn unlink(&mut self, node: NonNull<Node<V>>) -> Loose<V> {
        self.len -= 1;
        // SAFETY: The node is in this tree, which owned its box and gives that up.
        unsafe {
            tree::rb_erase(node.as_ptr().cast(), &mut self.root);
            Loose(Boxed::from_raw(node.as_ptr()))
        }
    }

    /// Adds one to a node's key, which leaves it in its place. Returns false if there is no room.
    ///
    /// # Safety
    ///
    /// `node` is in this map, and nothing borrows it.
    #[inline]
    pub(super) unsafe fn step_key(&mut self, node: NonNull<Node<V>>) -> bool {
        // SAFETY: The caller vouches for the node.
        let next = unsafe { (*node.as_ptr()).key }.checked_add(1);
        let free = next.filter(|next| self.find(*next).is_none());
        // SAFETY: As above.
        // INVARIANT: No key lies between the two, so the order stays.
        free.map(|next| unsafe { (*node.as_ptr()).key = next })
            .is_some()
    }

    #[inline]
    fn search(&mut self, key: u64) -> Found<V> {
        let mut parent = null_mut();
        let mut link = &raw mut self.root.rb_node;
        // SAFETY: `link` is the root's or a node's, and by the invariants leads to a node or null.
        unsafe {
            while let Some(node) = NonNull::new((*link).cast::<Node<V>>()) {
                // `cmp` would compile to twice the instructions.
                let found = (*node.as_ptr()).key;
                if found == key {
                    return Ok(node);
                }
                parent = *link;
                link = match key < found {
                    true => &raw mut (*parent).rb_left,
                    false => &raw mut (*parent).rb_right,
                };
            }
        }
        Err((parent, link))
    }
}

impl<V> Drop for Map<V> {
    /// Does not yield the CPU, so an owner of many nodes should remove them first.
    fn drop(&mut self) {
        while let Some(root) = NonNull::new(self.root.rb_node) {
            // SAFETY: The root is in this map.
            drop(unsafe { self.unlink(root.cast()) });
        }
    }
}
