/*
 * The file that a client's call is about. Where BTF lacks the module's types, the call's own
 * memory is searched for a pointer that proves to be what is sought.
 */
#pragma once

#include "core/nfs.h"
#include "names.h"

/* How far a search may go: each is about the size of the structure that is searched. */
#define INODE_WORDS 160
#define OPEN_ARGUMENT_WORDS 32
#define CREATE_ARGUMENT_WORDS 16
#define DELEGRETURN_WORDS 128

static __always_inline bool is_nfs_inode(struct inode *inode)
{
	return BPF_CORE_READ(inode, i_mapping, host) == inode &&
	       BPF_CORE_READ(inode, i_sb, s_magic) == NFS_SUPER_MAGIC;
}

/* From a file handle to the inode that it is a part of; 0 until a search has found one. */
u64 handle_to_inode;

/* The handle follows the file's id, which the inode repeats as its number. */
__noinline int learn_handle_to_inode(u64 handle, u64 distance)
{
	struct inode *inode = (void *)(handle + distance);

	if (is_nfs_inode(inode) && BPF_CORE_READ(inode, i_ino) == read_word(handle - 8))
		handle_to_inode = distance;
	return 0;
}

/* The inode that this file handle is a part of, or 0 if it is no such handle. */
__noinline long inode_around(u64 handle)
{
	u64 distance;

	if (bpf_core_type_exists(struct nfs_inode)) {
		distance = (u64)bpf_core_field_offset(struct nfs_inode, vfs_inode) -
			   bpf_core_field_offset(struct nfs_inode, fh);
	} else {
		for (u64 word = 1; !handle_to_inode && word < INODE_WORDS; word++)
			learn_handle_to_inode(handle, word * 8);
		distance = handle_to_inode;
	}
	return distance && is_nfs_inode((void *)(handle + distance)) ? handle + distance : 0;
}

enum sought { INODE, INODE_OF_HANDLE, DENTRY_OF_NAME };

/* What the pointer at this address leads to, if that is what is sought. */
__noinline long try_pointer(u32 sought, u64 address)
{
	u64 pointer = read_word(address);

	if ((s64)pointer >= 0) /* Not the kernel's. */
		return 0;
	if (sought == INODE)
		return is_nfs_inode((void *)pointer) ? pointer : 0;
	if (sought == INODE_OF_HANDLE)
		return inode_around(pointer);
	struct dentry *dentry = (void *)pointer - bpf_core_field_offset(struct dentry, d_name);
	struct super_block *filesystem = BPF_CORE_READ(dentry, d_sb);

	if (BPF_CORE_READ(filesystem, s_magic) != NFS_SUPER_MAGIC ||
	    BPF_CORE_READ(dentry, d_parent, d_sb) != filesystem)
		return 0;
	return (long)dentry;
}

__noinline long search(u32 sought, u64 start, u64 words)
{
	u64 found = 0;

	for (u64 word = 0; !found && word < DELEGRETURN_WORDS && word < words; word++)
		found = try_pointer(sought, start + word * 8);
	return found;
}

/* Nearly all arguments are a handle or start with one, in NFSv4 after the session's part. */
__noinline long inode_of_call(u32 op, u64 arguments, u64 data)
{
	if (!bpf_core_field_exists(struct nfs_removeargs, fh))
		return 0;
	u64 after_session = arguments + bpf_core_field_offset(struct nfs_removeargs, fh);

	if (op == op_of(FAMILY_V4_CLIENT, CLNT_DELEGRETURN)) {
		if (!bpf_core_field_exists(struct nfs4_delegreturndata, inode))
			return search(INODE, data, DELEGRETURN_WORDS);
		return (long)BPF_CORE_READ((struct nfs4_delegreturndata *)data, inode);
	}
	if (op == op_of(FAMILY_V4_CLIENT, CLNT_CREATE) ||
	    op == op_of(FAMILY_V4_CLIENT, CLNT_SYMLINK)) {
		if (!bpf_core_field_exists(struct nfs4_create_arg, dir_fh))
			return search(INODE_OF_HANDLE, arguments, CREATE_ARGUMENT_WORDS);
		return inode_around(
			(u64)BPF_CORE_READ((struct nfs4_create_arg *)arguments, dir_fh));
	}
	if (op / FAMILY_SIZE == FAMILY_V4_CLIENT || op / FAMILY_SIZE == FAMILY_UNLISTED)
		return inode_around(read_word(after_session));
	u64 inode = inode_around(arguments) ?: inode_around(read_word(arguments));

	return inode ?: inode_around(read_word(after_session));
}

static __always_inline struct dentry *dentry_of_open(u64 data)
{
	/* The data starts with the arguments, which point to the dentry's name. */
	if (!bpf_core_field_exists(struct nfs4_opendata, dentry))
		return (void *)search(DENTRY_OF_NAME, data, OPEN_ARGUMENT_WORDS);
	return BPF_CORE_READ((struct nfs4_opendata *)data, dentry);
}

static __always_inline void find_file(struct labels *labels, struct rpc_task *call)
{
	u64 arguments = (u64)BPF_CORE_READ(call, tk_msg.rpc_argp);
	u64 data = (u64)BPF_CORE_READ(call, tk_calldata);
	struct dentry *dentry = NULL;
	struct inode *inode;

	if (labels->op / FAMILY_SIZE == FAMILY_NLM)
		return;
	if (labels->op >= op_of(FAMILY_V4_CLIENT, CLNT_OPEN) &&
	    labels->op <= op_of(FAMILY_V4_CLIENT, CLNT_OPEN_NOATTR)) {
		dentry = dentry_of_open(data);
		inode = BPF_CORE_READ(dentry, d_inode);
		labels->place = BPF_CORE_READ(dentry, d_sb, s_dev);
	} else {
		inode = (void *)inode_of_call(labels->op, arguments, data);
		if (!inode)
			return;
		dentry = alias_of(inode);
		labels->place = BPF_CORE_READ(inode, i_sb, s_dev);
	}
	if (op_config.kept.file)
		labels->file = op_file_id(dentry, inode, labels->owner);
}
