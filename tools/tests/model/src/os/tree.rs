// SPDX-License-Identifier: GPL-2.0

//! The kernel's tree functions, on trees that are never balanced. They count their calls.

#![allow(non_camel_case_types, unsafe_op_in_unsafe_fn)]

use std::{cell::Cell, ptr::null_mut};

thread_local! {
    pub(super) static CALLS: Cell<usize> = const { Cell::new(0) };
}

#[repr(C)]
pub(crate) struct rb_node {
    parent: *mut rb_node,
    pub(crate) rb_right: *mut rb_node,
    pub(crate) rb_left: *mut rb_node,
}

pub(crate) struct rb_root {
    pub(crate) rb_node: *mut rb_node,
}

#[derive(Default)]
pub(crate) struct rb_root_cached {
    pub(crate) rb_root: rb_root,
}

#[repr(C)]
#[derive(Default)]
pub(crate) struct interval_tree_node {
    pub(crate) rb: rb_node,
    pub(crate) start: usize,
    pub(crate) last: usize,
    pub(crate) __subtree_last: usize,
}
type Interval = interval_tree_node;

impl Default for rb_node {
    fn default() -> Self {
        Self {
            parent: null_mut(),
            rb_right: null_mut(),
            rb_left: null_mut(),
        }
    }
}

impl Default for rb_root {
    fn default() -> Self {
        Self {
            rb_node: null_mut(),
        }
    }
}

pub(crate) unsafe fn rb_link_node(node: *mut rb_node, parent: *mut rb_node, to: *mut *mut rb_node) {
    CALLS.set(CALLS.get() + 1);
    *node = rb_node {
        parent,
        ..Default::default()
    };
    *to = node;
}

pub(crate) unsafe fn rb_insert_color(_: *mut rb_node, _: *mut rb_root) {}

unsafe fn leftmost(mut node: *mut rb_node) -> *mut rb_node {
    while !node.is_null() && !(*node).rb_left.is_null() {
        node = (*node).rb_left;
    }
    node
}

pub(crate) unsafe fn rb_erase(node: *mut rb_node, root: *mut rb_root) {
    CALLS.set(CALLS.get() + 1);
    let rb_node {
        parent,
        rb_left: left,
        rb_right: right,
    } = *node;
    let heir = if right.is_null() { left } else { right };
    if !right.is_null() && !left.is_null() {
        (*left).parent = leftmost(right);
        (*leftmost(right)).rb_left = left;
    }
    if !heir.is_null() {
        (*heir).parent = parent;
    }
    match parent.as_mut() {
        None => (*root).rb_node = heir,
        Some(parent) if parent.rb_left == node => parent.rb_left = heir,
        Some(parent) => parent.rb_right = heir,
    }
}

unsafe fn update_lasts(node: *mut rb_node) -> usize {
    let Some(interval) = node.cast::<Interval>().as_mut() else {
        return 0;
    };
    let below = update_lasts(interval.rb.rb_left).max(update_lasts(interval.rb.rb_right));
    interval.__subtree_last = interval.last.max(below);
    interval.__subtree_last
}

pub(crate) unsafe fn interval_tree_insert(node: *mut Interval, root: *mut rb_root_cached) {
    let (mut parent, mut link) = (null_mut(), &raw mut (*root).rb_root.rb_node);
    while !(*link).is_null() {
        parent = *link;
        link = match (*node).start < (*parent.cast::<Interval>()).start {
            true => &raw mut (*parent).rb_left,
            false => &raw mut (*parent).rb_right,
        };
    }
    rb_link_node(node.cast(), parent, link);
    update_lasts((*root).rb_root.rb_node);
}

pub(crate) unsafe fn interval_tree_remove(node: *mut Interval, root: *mut rb_root_cached) {
    rb_erase(node.cast(), &raw mut (*root).rb_root);
    update_lasts((*root).rb_root.rb_node);
}

unsafe fn successor(mut node: *mut rb_node) -> *mut rb_node {
    if !(*node).rb_right.is_null() {
        return leftmost((*node).rb_right);
    }
    while !(*node).parent.is_null() && (*(*node).parent).rb_right == node {
        node = (*node).parent;
    }
    (*node).parent
}

pub(crate) unsafe fn interval_tree_iter_next(
    node: *mut Interval,
    start: usize,
    last: usize,
) -> *mut Interval {
    CALLS.set(CALLS.get() + 1);
    let mut node = successor(node.cast());
    while let Some(interval) = node.cast::<Interval>().as_ref() {
        if interval.start <= last && start <= interval.last {
            break;
        }
        node = successor(node);
    }
    node.cast()
}
