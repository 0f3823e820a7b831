/* The kernel's constants and the fields that we read. libbpf finds their offsets at load time. */
#pragma once

typedef unsigned char u8, __u8;
typedef unsigned short u16, __u16, __be16;
typedef unsigned int u32, __u32, __be32, __wsum;
typedef unsigned long long u64, __u64;
typedef short s16;
typedef int s32, __s32;
typedef long long s64, __s64;
typedef _Bool bool;
enum { false, true };

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

enum {
	BPF_MAP_TYPE_HASH = 1,
	BPF_MAP_TYPE_ARRAY = 2,
	BPF_MAP_TYPE_PERCPU_ARRAY = 6,
	BPF_MAP_TYPE_LRU_HASH = 9,
	BPF_MAP_TYPE_ARRAY_OF_MAPS = 12,
	BPF_MAP_TYPE_QUEUE = 22,
	BPF_MAP_TYPE_RINGBUF = 27,
};
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_F_USER_STACK 0x100
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define PF_EXITING 0x4
#define PF_WQ_WORKER 0x20
#define PF_KTHREAD 0x200000
#define HARDIRQ_MASK 0xf0000
#define SOFTIRQ_OFFSET 0x100
#define VM_EXEC 0x4
#define VM_SHARED 0x8
#define S_IFMT 0170000
#define S_IFDIR 0040000
#define LAST_NORM 0
#define E2BIG 7
#define EEXIST 17
#define EPERM 1
#define EIO 5
#define EACCES 13
#define ENOSPC 28
#define EROFS 30
#define ETIMEDOUT 110
#define ESTALE 116
#define EREMOTEIO 121
#define EDQUOT 122
#define EKEYEXPIRED 127
#define AUTOFS_SUPER_MAGIC 0x0187
#define MUTEX_FLAG_WAITERS 0x1
#define MNT_NS_INTERNAL -22L
#define NFS_SUPER_MAGIC 0x6969
#define OVERLAYFS_SUPER_MAGIC 0x794c7630
#define RWSEM_FLAG_WAITERS 0x2
#define RWSEM_READER_OWNED 0x1
#define RWSEM_OWNER_FLAGS 0x7
#define RT_MUTEX_HAS_WAITERS 0x1

enum cgroup_subsys_id { pids_cgrp_id };
enum maple_type { maple_leaf_64, maple_arange_64 };

typedef struct {
	int counter;
} atomic_t;
typedef struct {
	s64 counter;
} atomic_long_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	unsigned long bp, di, si, dx, r8, orig_ax, ip, cs, sp;
};
struct thread_struct {
	unsigned long sp;
};
struct thread_info {
	unsigned long flags;
};
struct pcpu_hot { /* Linux 6.2 to 6.14 */
	int preempt_count;
};
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define SECOND_ARGUMENT(registers) ((registers)->si)
#define THIRD_ARGUMENT(registers) ((registers)->dx)
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
	u64 regs[31], sp, pc, pstate, orig_x0;
	s32 syscallno;
};
struct cpu_context {
	unsigned long sp;
};
struct thread_struct {
	struct cpu_context cpu_context;
};
struct thread_info {
	unsigned long flags;
	u64 preempt_count;
};
#define FIRST_ARGUMENT(registers) ((registers)->regs[0])
#define SECOND_ARGUMENT(registers) ((registers)->regs[1])
#define THIRD_ARGUMENT(registers) ((registers)->regs[2])
#else
#error "only x86-64 and arm64 are supported"
#endif

struct list_head {
	struct list_head *next, *prev;
};
struct hlist_node {
	struct hlist_node *next;
};
struct hlist_head {
	struct hlist_node *first;
};
struct __kernel_sockaddr_storage {
	u16 ss_family;
};
struct qstr {
	u64 hash_len;
	const unsigned char *name;
};
struct rt_mutex_base {
	struct task_struct *owner;
};
struct rt_mutex_waiter {
	struct rt_mutex_base *lock;
};
struct rw_semaphore {
	atomic_long_t count, owner;
	struct { /* in place of those, under PREEMPT_RT */
		struct rt_mutex_base rtmutex;
	} rwbase;
};
struct mutex {
	atomic_long_t owner;
};
struct super_block {
	u32 s_dev;
	unsigned long s_magic;
	struct dentry *s_root;
	void *s_fs_info;
	struct mutex s_vfs_rename_mutex;
};
struct inode {
	u16 i_mode;
	unsigned long i_ino;
	s64 i_size;
	u32 i_generation;
	struct rw_semaphore i_rwsem;
	struct super_block *i_sb;
	struct address_space *i_mapping;
	struct hlist_head i_dentry;
};
struct address_space {
	struct inode *host;
};
struct page {
	struct address_space *mapping;
};
struct folio {
	struct address_space *mapping;
};
struct lockref {
	int count;
};
struct dentry {
	struct lockref d_lockref;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
	void *d_fsdata;
	union {
		struct hlist_node d_alias;
	} d_u;
};
struct dentry___bare_alias {
	struct hlist_node d_alias;
};
struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
	struct user_namespace *mnt_userns; /* Linux 5.12 to 6.1 */
	struct mnt_idmap *mnt_idmap;
};
struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	const char *mnt_devname;
	struct mnt_namespace *mnt_ns;
};
struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};
struct file_ra_state {
	u32 ra_pages;
};
struct file {
	u32 f_flags;
	struct file_ra_state f_ra;
	struct path f_path;
	struct inode *f_inode;
};
struct backing_file { /* Linux 6.7 */
	struct path user_path;
};
struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};
struct files_struct {
	struct fdtable *fdt;
};
struct nameidata {
	struct path path;
	struct qstr last;
	int last_type;
};
struct nameidata___enum {
	enum last_type { LAST_TYPE_UNUSED } last_type;
};

struct rb_node {
	struct rb_node *rb_right, *rb_left;
};
struct rb_root {
	struct rb_node *rb_node;
};
struct maple_tree {
	void *ma_root;
};
struct maple_range_64 {
	unsigned long pivot[15];
	void *slot[16];
};
struct maple_arange_64 {
	unsigned long pivot[9];
	void *slot[10];
};
struct mm_struct {
	struct maple_tree mm_mt; /* Linux 6.1 */
	struct rb_root mm_rb;	 /* earlier */
	unsigned long exec_vm;
	struct rw_semaphore mmap_lock;
	struct {
		void *vdso;
	} context;
};
struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
	struct mm_struct *vm_mm;
	struct file *vm_file;
	struct rb_node vm_rb;
};

struct ns_common {
	unsigned int inum;
};
struct pid_namespace {
	struct ns_common ns;
};
struct upid {
	int nr;
	struct pid_namespace *ns;
};
struct pid {
	unsigned int level;
	struct upid numbers[1];
};
struct kernfs_node {
	u64 id;
};
struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};
struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};
struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};
struct signal_struct {
	atomic_t live;
};
struct kthread {
	void *threadfn; /* Linux 5.8 */
	void *data;
	char *full_name; /* Linux 5.17 */
};
struct worker {
	struct pool_workqueue *current_pwq;
	char desc[24];
};
struct task_io_accounting {
	u64 syscr, syscw;
};
struct task_struct {
	struct thread_info thread_info;
	unsigned int __state;
	void *stack;
	unsigned int flags;
	int on_cpu, exit_state, pid, tgid;
	char comm[16];
	struct mm_struct *mm;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	void *worker_private;
	int *set_child_tid;
	unsigned long nvcsw, nivcsw;
	u64 self_exec_id;
	struct task_struct_rh *task_struct_rh;
	struct nameidata *nameidata;
	struct files_struct *files;
	struct signal_struct *signal;
	struct css_set *cgroups;
	struct rt_mutex_waiter *pi_blocked_on;
	struct task_io_accounting ioac;
	struct thread_struct thread;
};
struct task_struct_rh { /* RHEL 8 */
	u64 self_exec_id;
};
struct task_struct___before_5_14 {
	long state;
};
struct bpf_iter__task {
	struct task_struct *task;
};
struct module {
	char name[56];
};

struct sock_common {
	u8 skc_state;
};
struct sock {
	struct sock_common __sk_common;
	void *sk_user_data;
};
struct tcp_sock {
	u32 rcv_nxt, copied_seq;
};

struct wait_bit_key {
	void *flags;
};
struct wait_queue_entry {
	void *private;
	struct list_head entry;
};
struct wait_page_queue { /* It starts with the page. */
	struct wait_queue_entry wait;
};
struct wait_bit_queue_entry {
	struct wait_bit_key key;
	struct wait_queue_entry wq_entry;
};

#pragma clang attribute pop

static __always_inline struct upid *number_at(struct pid *pid, u64 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       level * bpf_core_type_size(struct upid);
}
