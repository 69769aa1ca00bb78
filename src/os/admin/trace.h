/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ummunotify

#if !defined(UMMUNOTIFY_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define UMMUNOTIFY_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(ummunotify_watch,
	TP_PROTO(u64 cookie, u64 start, u64 end),
	TP_ARGS(cookie, start, end),
	TP_STRUCT__entry(
		__field(u64, cookie)
		__field(u64, start)
		__field(u64, end)
	),
	TP_fast_assign(
		__entry->cookie = cookie;
		__entry->start = start;
		__entry->end = end;
	),
	TP_printk("cookie=%#llx start=%#llx end=%#llx",
		  __entry->cookie, __entry->start, __entry->end)
);

TRACE_EVENT(ummunotify_invalidate,
	TP_PROTO(u64 cookie, u64 start, u64 end, u32 cause),
	TP_ARGS(cookie, start, end, cause),
	TP_STRUCT__entry(
		__field(u64, cookie)
		__field(u64, start)
		__field(u64, end)
		__field(u32, cause)
	),
	TP_fast_assign(
		__entry->cookie = cookie;
		__entry->start = start;
		__entry->end = end;
		__entry->cause = cause;
	),
	TP_printk("cookie=%#llx start=%#llx end=%#llx cause=%s",
		  __entry->cookie, __entry->start, __entry->end,
		  __print_symbolic(__entry->cause, { 0, "unmapped" }, { 1, "cleared" },
				   { 2, "device" }, { 3, "protection" }, { 4, "gone" },
				   { 5, "other" }))
);

TRACE_EVENT(ummunotify_recheck,
	TP_PROTO(u64 cookie, u64 start, u64 end, int error),
	TP_ARGS(cookie, start, end, error),
	TP_STRUCT__entry(
		__field(u64, cookie)
		__field(u64, start)
		__field(u64, end)
		__field(int, error)
	),
	TP_fast_assign(
		__entry->cookie = cookie;
		__entry->start = start;
		__entry->end = end;
		__entry->error = error;
	),
	TP_printk("cookie=%#llx start=%#llx end=%#llx result=%s",
		  __entry->cookie, __entry->start, __entry->end,
		  __entry->error ? "changed" : "kept")
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH src/os/admin
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
