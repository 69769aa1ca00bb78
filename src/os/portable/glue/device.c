// SPDX-License-Identifier: GPL-2.0
/* The misc device, and the tables of operations for its files and their mappings. */
#include <linux/compat.h>
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/uio.h>
#include <linux/user_namespace.h>
#include <linux/vmalloc.h>

#include "glue.h"
#include "ummunotify-probes.h"

struct umn_device {
	struct miscdevice misc;
	const void *device;
};

/* A file's private_data. The Rust code holds a reference too, and wakes through it. */
struct umn_waiters {
	struct kref references;
	wait_queue_head_t sleeping;
	struct fasync_struct *signalled;
	void *rust_file;
};

static void *rust_file(struct file *file)
{
	return ((struct umn_waiters *)file->private_data)->rust_file;
}

int umn_waiters_wait(struct umn_waiters *waiters, spinlock_t *lock)
{
	DEFINE_WAIT(wait);

	prepare_to_wait_exclusive(&waiters->sleeping, &wait, TASK_INTERRUPTIBLE);
	spin_unlock(lock);
	schedule();
	finish_wait(&waiters->sleeping, &wait);
	return signal_pending(current) ? -ERESTARTSYS : 0;
}

void umn_waiters_wake_reader(struct umn_waiters *waiters)
{
	wake_up(&waiters->sleeping);
}

void umn_waiters_wake(struct umn_waiters *waiters, bool hung_up)
{
	umn_waiters_wake_reader(waiters);
	kill_fasync(&waiters->signalled, SIGIO, hung_up ? POLL_HUP : POLL_IN);
}

void umn_waiters_get(struct umn_waiters *waiters)
{
	kref_get(&waiters->references);
}

static void free_waiters(struct kref *references)
{
	kfree(container_of(references, struct umn_waiters, references));
}

void umn_waiters_put(struct umn_waiters *waiters)
{
	kref_put(&waiters->references, free_waiters);
}

static void mapping_open(struct vm_area_struct *vma)
{
	umn_rust_mapped(vma->vm_private_data, vma->vm_pgoff);
}

static void mapping_close(struct vm_area_struct *vma)
{
	umn_rust_unmapped(vma->vm_private_data, vma->vm_pgoff);
}

static vm_fault_t mapping_fault(struct vm_fault *fault)
{
	void *page = umn_rust_page(fault->vma->vm_private_data, fault->pgoff);

	if (!page)
		return VM_FAULT_SIGBUS;
	switch (vm_insert_page(fault->vma, fault->address, vmalloc_to_page(page))) {
	case 0:
	case -EBUSY: /* Another thread inserted the same page first. */
		return VM_FAULT_NOPAGE;
	case -ENOMEM:
		return VM_FAULT_OOM;
	default:
		return VM_FAULT_SIGBUS;
	}
}

static const struct vm_operations_struct mapping_operations = {
	.open = mapping_open,
	.close = mapping_close,
	.fault = mapping_fault,
};

static void change_flags(struct vm_area_struct *vma, unsigned long set, unsigned long clear)
{
#ifdef HAVE_VM_FLAGS_MOD
	vm_flags_mod(vma, set, clear);
#else
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
#endif
}

static int file_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct umn_mapping mapping = {
		.space = (unsigned long)vma->vm_mm,
		.offset = vma->vm_pgoff,
		.bytes = vma->vm_end - vma->vm_start,
		.shared = vma->vm_flags & VM_SHARED,
	};
	int error = umn_rust_mmap(rust_file(file), &mapping);

	if (error)
		return error;
	if (!mapping.writable && (vma->vm_flags & VM_WRITE))
		return -EACCES;
	change_flags(vma, VM_MIXEDMAP | VM_DONTEXPAND | VM_DONTDUMP |
			  (mapping.inherited ? 0 : VM_DONTCOPY),
		     mapping.writable ? 0 : VM_MAYWRITE);
	vma->vm_private_data = rust_file(file);
	vma->vm_ops = &mapping_operations;
	mapping_open(vma);
	return 0;
}

static struct umn_opener opener_of(struct file *file)
{
	struct user_namespace *outermost = file->f_cred->user_ns;

	while (outermost->level > 1)
		outermost = outermost->parent;
	return (struct umn_opener){
		.user = __kuid_val(file->f_cred->euid),
		.namespace_owner = __kuid_val(outermost->owner),
		.read_write = (file->f_flags & O_ACCMODE) == O_RDWR,
	};
}

static int file_open(struct inode *inode, struct file *file)
{
	/* misc_open() stored this, and holds off misc_deregister() until we return. */
	struct umn_device *registered = container_of(file->private_data, struct umn_device, misc);
	struct umn_waiters *waiters = kzalloc(sizeof(*waiters), GFP_KERNEL);
	struct umn_opener opener = opener_of(file);
	int error;

	if (!waiters)
		return -ENOMEM;
	kref_init(&waiters->references);
	init_waitqueue_head(&waiters->sleeping);
	umn_waiters_get(waiters);
	error = umn_rust_open(registered->device, &opener, waiters, &waiters->rust_file);
	if (error) {
		umn_waiters_put(waiters);
		return error;
	}
	file->private_data = waiters;
#ifdef HAVE_STREAM_OPEN
	return stream_open(inode, file);
#else
	return nonseekable_open(inode, file);
#endif
}

static int file_release(struct inode *inode, struct file *file)
{
	umn_rust_close(rust_file(file));
	umn_waiters_put(file->private_data);
	return 0;
}

static long file_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	return umn_rust_ioctl(rust_file(file), command, argument);
}

#ifdef CONFIG_COMPAT
static long file_compat_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	return file_ioctl(file, command, (unsigned long)compat_ptr(argument));
}
#endif

size_t umn_room(struct iov_iter *buffer)
{
	return iov_iter_count(buffer);
}

int umn_append(struct iov_iter *buffer, const void *bytes, size_t size)
{
	return copy_to_iter(bytes, size, buffer) == size ? 0 : -EFAULT;
}

static ssize_t file_read_iter(struct kiocb *request, struct iov_iter *buffer)
{
	struct file *file = request->ki_filp;

	return umn_rust_read(rust_file(file), buffer,
			     !(file->f_flags & O_NONBLOCK) && !(request->ki_flags & IOCB_NOWAIT));
}

static __poll_t file_poll(struct file *file, poll_table *table)
{
	struct umn_waiters *waiters = file->private_data;

	poll_wait(file, &waiters->sleeping, table);
	switch (umn_rust_poll(waiters->rust_file)) {
	case UMN_HUNG_UP:
		return EPOLLIN | EPOLLRDNORM | EPOLLHUP;
	case UMN_READABLE:
		return EPOLLIN | EPOLLRDNORM;
	default:
		return 0;
	}
}

static int file_fasync(int fd, struct file *file, int on)
{
	struct umn_waiters *waiters = file->private_data;

	return fasync_helper(fd, file, on, &waiters->signalled);
}

void umn_describe_line(struct seq_file *output, const char *name, unsigned long value)
{
	seq_printf(output, "%s:\t%lu\n", name, value);
}

static void file_show_fdinfo(struct seq_file *output, struct file *file)
{
	umn_rust_describe(rust_file(file), output);
}

static const struct file_operations file_operations = {
	.owner = THIS_MODULE,
	.open = file_open,
	.release = file_release,
	.unlocked_ioctl = file_ioctl,
#ifdef CONFIG_COMPAT
	.compat_ioctl = file_compat_ioctl,
#endif
	.read_iter = file_read_iter,
	.poll = file_poll,
	.mmap = file_mmap,
	.fasync = file_fasync,
	.show_fdinfo = file_show_fdinfo,
};

int umn_device_register(const char *name, unsigned short mode, const void *device,
			struct umn_device **registered)
{
	struct umn_device *new = kzalloc(sizeof(*new), GFP_KERNEL);
	int error;

	if (!new)
		return -ENOMEM;
	new->misc.minor = MISC_DYNAMIC_MINOR;
	new->misc.name = name;
	new->misc.fops = &file_operations;
	new->misc.mode = mode;
	new->device = device;
	error = misc_register(&new->misc);
	if (error)
		kfree(new);
	else
		*registered = new;
	return error;
}

void umn_device_deregister(struct umn_device *registered)
{
	misc_deregister(&registered->misc);
	kfree(registered);
}
