// SPDX-License-Identifier: BSD-2-Clause

//! Has a C compiler compare each structure that is written by hand here with its stack's header.
//!
//! `UMMUNOTIFY_STACKS` can list the folders of further releases, in the manner of `PATH`.

use std::{
    env, fs,
    io::Write,
    mem::offset_of,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use ummunotify_job::stacks::{Series, UCX};

use crate::{
    stacks::{
        libfabric::{
            FabricAttributes,
            polling::{self, DomainOperations, QueueOperations},
            self_test::FI_SEND,
            sys::{FI_CLASS_MEM_MONITOR, fi_ops_mem_monitor, fi_ops_mem_notify, fid_mem_monitor},
        },
        open_mpi::cache::{MCA_RCACHE_FLAGS_CACHE_BYPASS, Module, Resources},
        ucx::layout::*,
    },
    verbs::sys::*,
};

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// C assertions that a structure has these fields where a Rust type has them.
macro_rules! same_fields {
    ($rust:ty, $c:literal, $($field:ident),*) => {
        [$(format!(
            "FIELD({}, {}, {}, {});\n",
            $c,
            stringify!($field),
            offset_of!($rust, $field),
            size_of_field(|whole: &$rust| &whole.$field),
        )),*].concat()
    };
}

/// The same, and that it has the same size.
macro_rules! same_layout {
    ($rust:ty, $c:literal, $($field:ident),*) => {
        format!("SAME(sizeof({}), {});\n", $c, size_of::<$rust>())
            + &same_fields!($rust, $c, $($field),*)
    };
}

macro_rules! same_values {
    ($($name:ident),*) => {
        [$(format!("SAME({}, {});\n", stringify!($name), $name)),*].concat()
    };
}

const MACROS: &str = r#"
#include <stddef.h>
#define SAME(theirs, ours) _Static_assert((theirs) == (ours), #theirs)
#define FIELD(type, field, offset, size) \
    SAME(offsetof(type, field), offset); SAME(sizeof(((type *)0)->field), size)
#define TYPE(name, ...) SAME(__builtin_types_compatible_p(__typeof__(name), __VA_ARGS__), 1)
"#;

/// The headers of this name: the system's, which must be there, and those of further releases.
fn headers(name: &str) -> Vec<(PathBuf, String)> {
    let further = env::var_os("UMMUNOTIFY_STACKS").unwrap_or_default();
    let read = |folder: PathBuf| {
        Some((
            folder.join("include"),
            fs::read_to_string(folder.join(name)).ok()?,
        ))
    };
    let system = read("/usr".into()).expect(name);
    [system]
        .into_iter()
        .chain(
            env::split_paths(&further)
                .filter_map(|folder| read(folder.join("usr")).or_else(|| read(folder))),
        )
        .collect()
}

fn compile(includes: &Path, declarations: &str, assertions: &str) {
    let mut child = Command::new("cc")
        .args(["-fsyntax-only", "-xc", "-", "-isystem"])
        .arg(includes)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    write!(input, "{MACROS}{declarations}\n{assertions}").unwrap();
    drop(input);
    assert!(child.wait().unwrap().success(), "in {includes:?}");
    println!("checked {includes:?}");
}

#[test]
fn libibverbs() {
    let assertions = same_layout!(
        MemoryRegion,
        "struct ibv_mr",
        context,
        pd,
        addr,
        length,
        handle,
        lkey,
        rkey
    ) + &same_values!(
        IBV_FORK_ENABLED,
        IBV_ACCESS_ON_DEMAND,
        IBV_REREG_MR_CHANGE_TRANSLATION,
        IBV_REREG_MR_CHANGE_ACCESS,
        IBV_REREG_MR_ERR_INPUT
    ) + &same_fields!(ProtectionDomain, "struct ibv_pd", context)
        + &same_fields!(Queue, "struct ibv_qp", context)
        + &same_fields!(Queue, "struct ibv_srq", context)
        + &same_layout!(Piece, "struct ibv_sge", addr, length, lkey)
        + &same_layout!(ReceiveWork, "struct ibv_recv_wr", next, sg_list, num_sge)
        + &same_fields!(
            SendWork,
            "struct ibv_send_wr",
            next,
            sg_list,
            num_sge,
            send_flags
        )
        + &same_values!(IBV_SEND_INLINE)
        + &[
            ("poll_cq", offset_of!(Device, poll_cq)),
            ("post_srq_recv", offset_of!(Device, post_srq_recv)),
            ("post_send", offset_of!(Device, post_send)),
            ("post_recv", offset_of!(Device, post_recv)),
        ]
        .map(|(name, offset)| format!("SAME(offsetof(struct ibv_context, ops.{name}), {offset});"))
        .concat();
    let extended = same_fields!(
        RegionAttributes,
        "struct ibv_mr_init_attr",
        length,
        access,
        comp_mask,
        iova,
        addr
    ) + &same_values!(IBV_REG_MR_MASK_IOVA, IBV_REG_MR_MASK_ADDR);
    for (includes, header) in headers("include/infiniband/verbs.h") {
        let extended = extended.repeat(header.contains("ibv_reg_mr_ex").into());
        compile(
            &includes,
            "#include <infiniband/verbs.h>",
            &(extended + &assertions),
        );
    }
}

/// The generated bindings are from one release, so what the import uses is compared with the rest.
#[test]
fn libfabric() {
    let assertions = [
        same_fields!(DomainOperations, "struct fi_ops_domain", cq_open),
        same_fields!(QueueOperations, "struct fi_ops_cq", read, readfrom),
        same_layout!(polling::Queue, "struct fid_cq", ops),
        same_fields!(
            FabricAttributes,
            "struct fi_fabric_attr",
            fabric,
            name,
            prov_name
        ),
        same_layout!(
            fid_mem_monitor,
            "struct fid_mem_monitor",
            fid,
            export_ops,
            import_ops
        ),
        same_layout!(
            fi_ops_mem_monitor,
            "struct fi_ops_mem_monitor",
            size,
            start,
            stop,
            subscribe,
            unsubscribe,
            valid
        ),
        same_fields!(fi_ops_mem_notify, "struct fi_ops_mem_notify", size, notify),
        same_values!(FI_SEND, FI_CLASS_MEM_MONITOR),
    ];
    for (includes, _) in headers("include/rdma/fi_ext.h") {
        let headers = "#include <rdma/fi_domain.h>\n#include <rdma/fi_ext.h>";
        compile(&includes, headers, &assertions.concat());
    }
}

#[test]
fn open_mpi() {
    let layout = same_layout!(
        Resources,
        "struct mca_rcache_base_resources_t",
        cache_name,
        reg_data,
        sizeof_reg,
        register_mem,
        deregister_mem
    ) + &same_fields!(
        Module,
        "struct mca_rcache_base_module_t",
        rcache_register,
        rcache_deregister,
        rcache_invalidate_range,
        rcache_finalize
    ) + &same_values!(MCA_RCACHE_FLAGS_CACHE_BYPASS);
    let folder = format!(
        "lib/{}-linux-gnu/openmpi/include/openmpi",
        env::consts::ARCH
    );
    for (includes, header) in headers(&format!("{folder}/opal/mca/rcache/rcache.h")) {
        // The header includes others that are not installed, so its own definitions are cut out.
        let cut = |from: &str| {
            let (definition, _) = header[header.find(from).unwrap()..]
                .split_once("};")
                .unwrap();
            format!("{definition}}};\n")
        };
        let functions = [
            "register",
            "deregister",
            "find",
            "invalidate_range",
            "finalize",
            "evict",
        ]
        .map(|name| format!("typedef void (*mca_rcache_base_module_{name}_fn_t)(void);\n"));
        let declarations = [
            "typedef int mca_rcache_base_registration_t, mca_rcache_base_component_t;\n",
            "typedef int opal_mutex_t;\n",
            &functions.concat(),
            &cut("enum {"),
            &cut("struct mca_rcache_base_resources_t {"),
            &cut("struct mca_rcache_base_module_t {"),
        ]
        .concat();
        compile(&includes, &declarations, &layout);
    }
}

fn ucx_shape<const ALIGNMENTS: usize, const MERGES: usize>() -> String {
    let alignment = if ALIGNMENTS == 0 { "size_t," } else { "" };
    [
        same_layout!(
            Parameters<ALIGNMENTS>,
            "ucs_rcache_params_t",
            region_struct_size,
            ucm_events,
            ucm_event_priority,
            ops,
            context,
            flags,
            max_regions,
            max_size,
            max_unreleased
        ),
        same_layout!(
            Operations<MERGES>,
            "ucs_rcache_ops_t",
            mem_reg,
            mem_dereg,
            dump_region
        ),
        same_fields!(Operations<MERGES>, "ucs_rcache_ops_t", merge).repeat(MERGES),
        same_layout!(Region, "ucs_pgt_region_t", start, end),
        same_fields!(Memory, "ucp_mem_attr_t", field_mask, address, length),
        same_fields!(Memory, "ucp_mem_map_params_t", field_mask, address, length),
        same_values!(
            UCP_MEM_ATTR_FIELD_ADDRESS,
            UCP_MEM_MAP_PARAM_FIELD_ADDRESS,
            UCP_MEM_MAP_PARAM_FIELD_LENGTH,
            UCS_OK,
            UCS_ERR_UNSUPPORTED,
            UCM_EVENT_VM_UNMAPPED
        ),
        format!(
            "SAME(sizeof(ucs_status_t), {});
            SAME(offsetof(ucs_rcache_region_t, super), 0);
            TYPE(*((ucs_rcache_ops_t *)0)->mem_reg,
                ucs_status_t(void *, ucs_rcache_t *, void *, ucs_rcache_region_t *, uint16_t));
            TYPE(ucs_rcache_get, ucs_status_t(
                ucs_rcache_t *, void *, size_t, {alignment} int, void *, ucs_rcache_region_t **));",
            size_of::<Status>()
        ),
    ]
    .concat()
}

#[test]
fn ucx() {
    for (includes, version) in headers("include/ucp/api/ucp_version.h") {
        let number = |name| {
            let (_, rest) = version
                .split_once(&format!("#define UCP_API_{name}"))
                .unwrap();
            rest.split_whitespace().next().unwrap().parse().unwrap()
        };
        let series = Series(number("MAJOR"), number("MINOR"));
        let assertions = match Shape::of(series) {
            Some(Shape::AlignedByCache) => ucx_shape::<2, 0>(),
            Some(Shape::AlignedByLookup) => ucx_shape::<0, 0>(),
            Some(Shape::Merging) => ucx_shape::<0, 1>(),
            None => {
                assert!(!UCX.known.contains(&series), "{series} has no layout");
                continue;
            }
        };
        let declarations =
            "#include <ucm/api/ucm.h>\n#include <ucp/api/ucp.h>\n#include <ucs/memory/rcache.h>";
        compile(&includes, declarations, &assertions);
    }
}
