// SPDX-License-Identifier: BSD-2-Clause

//! Has a C compiler compare each structure that is written by hand here with its stack's header.

use std::{
    io::Write,
    mem::offset_of,
    process::{Command, Stdio},
};

use crate::{stacks::open_mpi::Resources, verbs::MemoryRegion};

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// C assertions that a structure has the size and the fields of a Rust type.
macro_rules! same_layout {
    ($rust:ty, $c:literal, $($field:ident),*) => {{
        let mut text = format!("SIZE({}, {});\n", $c, size_of::<$rust>());
        $(text += &format!(
            "FIELD({}, {}, {}, {});\n",
            $c,
            stringify!($field),
            offset_of!($rust, $field),
            size_of_field(|whole: &$rust| &whole.$field),
        );)*
        text
    }};
}

const MACROS: &str = r#"
#include <stddef.h>
#define SIZE(type, size) _Static_assert(sizeof(type) == size, "the size of " #type)
#define FIELD(type, field, offset, size) _Static_assert( \
    offsetof(type, field) == offset && sizeof(((type *)0)->field) == size, #type "." #field)
"#;

fn compile(declarations: &str, assertions: &str) {
    let mut child = Command::new("cc")
        .args(["-fsyntax-only", "-xc", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    write!(input, "{declarations}\n{MACROS}{assertions}").unwrap();
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn memory_region() {
    let layout = same_layout!(
        MemoryRegion,
        "struct ibv_mr",
        context,
        pd,
        addr,
        length,
        handle,
        lkey,
        rkey
    );
    compile("#include <infiniband/verbs.h>", &layout);
}

#[test]
fn open_mpi_resources() {
    let layout = same_layout!(
        Resources,
        "struct mca_rcache_base_resources_t",
        cache_name,
        reg_data,
        sizeof_reg,
        register_mem,
        deregister_mem
    );
    let folder = Command::new("pkgconf")
        .args(["--variable=includedir", "ompi"])
        .output()
        .unwrap();
    let folder = String::from_utf8(folder.stdout).unwrap();
    let header = format!("{}/openmpi/opal/mca/rcache/rcache.h", folder.trim_end());
    // The header includes others that are not installed, so the one definition is cut out of it.
    let header = std::fs::read_to_string(header).unwrap();
    let from = &header[header.find("struct mca_rcache_base_resources_t {").unwrap()..];
    let (definition, _) = from.split_once("};").unwrap();
    let declarations = format!(
        "#include <stddef.h>\ntypedef void mca_rcache_base_registration_t;\n{definition}}};"
    );
    compile(&declarations, &layout);
}
