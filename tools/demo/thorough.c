// SPDX-License-Identifier: BSD-2-Clause
/*
 * The job of `ummunotify check --job --thorough`, which reads the lines marked "thorough:".
 * The first rank sends to the last. It prints nothing that names a host or an address.
 */
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <mpi.h>
#include <sys/utsname.h>

#include "replace.h"

#define SIZE (512 << 10)
#define SENDS 20

static int rank, last;
static const char *counted;
static long registrations;

#define SAY(name, format, ...) \
	((void)(rank || printf("thorough: %s: " format "\n", name, ##__VA_ARGS__)))

/* libibverbs' drivers pin through this. The next in line may be ummunotify's. */
int ibv_cmd_reg_mr(void *domain, char *start, size_t length, uint64_t iova, int access,
		   void *region, void *command, size_t command_size, void *reply, size_t reply_size)
{
	static __typeof__(ibv_cmd_reg_mr) *next;

	if (!next)
		next = dlvsym(RTLD_NEXT, __func__, "IBVERBS_PRIVATE_34");
	if (!next)
		next = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), __func__);
	registrations += (uintptr_t)counted - (uintptr_t)start < length;
	return next(domain, start, length, iova, access, region, command, command_size, reply,
		    reply_size);
}

static void say_attribute(const char *name, const char *device, const char *attribute)
{
	char path[PATH_MAX], text[80];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", device, attribute);
	file = fopen(path, "r");
	if (file && fscanf(file, "%79[^\n]", text) == 1)
		SAY(name, "%s", text);
	if (file)
		fclose(file);
}

static void describe_card(const char *device)
{
	const char *name = strrchr(device, '/') + 1;
	char path[PATH_MAX], driver[PATH_MAX];

	snprintf(path, sizeof(path), "%s/device/driver", device);
	/* The rest of a device's name can be its address. */
	if (realpath(path, driver))
		SAY("driver", "%s", strrchr(driver, '/') + 1);
	else
		SAY("driver", "%.*s", (int)strcspn(name, "0123456789_"), name);
	say_attribute("card", device, "hca_type");
	say_attribute("card's PCI vendor", device, "device/vendor");
	say_attribute("card's PCI device", device, "device/device");
	say_attribute("firmware", device, "fw_ver");
}

static void *find_loaded(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);

	return handle ? dlsym(handle, name) : NULL;
}

typedef uint32_t fabric_version(void);
typedef const char *ucx_version(void);

static void describe_node(void)
{
	fabric_version *libfabric = find_loaded("libfabric.so.1", "fi_version");
	ucx_version *ucx = find_loaded("libucp.so.0", "ucp_get_version_string");
	char version[MPI_MAX_LIBRARY_VERSION_STRING];
	struct utsname system;
	glob_t devices;
	MPI_Comm node;
	int length;

	if (!glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE, NULL, &devices))
		for (size_t n = 0; n < devices.gl_pathc; n++)
			describe_card(devices.gl_pathv[n]);
	must(!uname(&system));
	SAY("kernel", "%s on %s", system.release, system.machine);
	/* What follows can name the host that it was built on. */
	MPI_Get_library_version(version, &length);
	SAY("MPI", "%.*s", (int)strcspn(version, ",\n"), version);
	if (libfabric)
		SAY("libfabric", "%u.%u", libfabric() >> 16, libfabric() & 0xffff);
	if (ucx)
		SAY("UCX", "%s", ucx());
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	MPI_Comm_size(node, &length);
	MPI_Comm_free(&node);
	SAY("nodes", "%s", length > last ? "one" : "several");
}

static void pass(char *buffer, int size, int from)
{
	if (rank == from)
		MPI_Send(buffer, size, MPI_BYTE, last - from, 0, MPI_COMM_WORLD);
	else if (rank == last - from)
		MPI_Recv(buffer, size, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Returns, on every rank, whether the bytes arrived. */
static int transfer(char *buffer, int from, char value)
{
	int right;

	pass(memset(buffer, rank == from ? value : 0, SIZE), SIZE, from);
	right = rank != last - from || all_bytes_are(buffer, SIZE, value);
	MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
	return right;
}

/* The first rank's buffer is sent and received into, before and after its pages are replaced. */
static void try_replacing(const struct replacement *how)
{
	struct buffer buffer = make_buffer(how->memory, SIZE);
	int lacks = kernel_lacks(how), right;
	char name[64];

	snprintf(name, sizeof(name), "after %s", how->name);
	MPI_Bcast(&lacks, 1, MPI_INT, 0, MPI_COMM_WORLD);
	if (lacks) {
		SAY(name, "skipped");
		return;
	}
	right = transfer(buffer.start, 0, 'a') & transfer(buffer.start, last, 'b');
	if (!rank)
		how->apply(&buffer);
	right &= transfer(buffer.start, 0, 'c');
	right &= transfer(buffer.start, last, 'd');
	SAY(name, "%s", right ? "right" : "WRONG");
}

static void count_registrations(char *buffer)
{
	counted = buffer;
	registrations = 0;
	for (int n = 0; n < SENDS; n++)
		pass(buffer, SIZE, 0);
	SAY("registrations", "%ld in %d sends", registrations, SENDS);
}

/* The first rank ends it after about a second, by the first byte. */
static void time_ping_pong(char *buffer, int size)
{
	double start = MPI_Wtime();
	char name[64];
	int trips = 0;

	do {
		*buffer = MPI_Wtime() < start + 1;
		pass(buffer, size, 0);
		pass(buffer, size, last);
		trips++;
	} while (*buffer && (!rank || rank == last));
	snprintf(name, sizeof(name), "ping-pong of %d bytes", size);
	SAY(name, "%.1f us", (MPI_Wtime() - start) * 1e6 / trips / 2);
	MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
	char *kept = make_buffer(PRIVATE, SIZE).start;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &last);
	if (!--last) {
		fprintf(stderr, "this job needs two ranks or more\n");
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
	describe_node();
	for (const struct replacement *how = replacements; how->name; how++)
		try_replacing(how);
	count_registrations(memset(kept, 1, SIZE));
	time_ping_pong(kept, 8);
	time_ping_pong(kept, SIZE);
	SAY("end", "");
	return MPI_Finalize();
}
