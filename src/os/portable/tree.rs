// SPDX-License-Identifier: GPL-2.0

//! The kernel's red-black and interval trees. `glue/services.c` checks these layouts.

#![allow(non_camel_case_types)]

use core::ptr::null_mut;

#[repr(C)]
pub(crate) struct rb_node {
    pub(crate) __rb_parent_color: usize,
    pub(crate) rb_right: *mut rb_node,
    pub(crate) rb_left: *mut rb_node,
}

#[repr(C)]
pub(crate) struct rb_root {
    pub(crate) rb_node: *mut rb_node,
}

#[repr(C)]
#[derive(Default)]
pub(crate) struct rb_root_cached {
    pub(crate) rb_root: rb_root,
    rb_leftmost: usize,
}

#[repr(C)]
#[derive(Default)]
pub(crate) struct interval_tree_node {
    pub(crate) rb: rb_node,
    pub(crate) start: usize,
    pub(crate) last: usize,
    pub(crate) __subtree_last: usize,
}

impl Default for rb_node {
    fn default() -> Self {
        Self {
            __rb_parent_color: 0,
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

extern "C" {
    pub(crate) fn rb_insert_color(node: *mut rb_node, root: *mut rb_root);
    pub(crate) fn rb_erase(node: *mut rb_node, root: *mut rb_root);
    pub(crate) fn interval_tree_insert(node: *mut interval_tree_node, root: *mut rb_root_cached);
    pub(crate) fn interval_tree_remove(node: *mut interval_tree_node, root: *mut rb_root_cached);
    pub(crate) fn interval_tree_iter_next(
        node: *mut interval_tree_node,
        start: usize,
        last: usize,
    ) -> *mut interval_tree_node;
}

/// Makes `node` a red leaf. C has this as an inline function.
///
/// # Safety
///
/// `node` and `link` are valid for writes.
pub(crate) unsafe fn rb_link_node(
    node: *mut rb_node,
    parent: *mut rb_node,
    link: *mut *mut rb_node,
) {
    let leaf = rb_node {
        __rb_parent_color: parent.expose_provenance(),
        ..rb_node::default()
    };
    // SAFETY: The caller vouches for both.
    unsafe {
        node.write(leaf);
        link.write(node);
    }
}
