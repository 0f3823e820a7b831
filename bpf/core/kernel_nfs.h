/* The constants and fields that we read of sunrpc, the NFS client, lockd and nfsd. */
#pragma once

#include "kernel.h"

#define RPC_TASK_QUEUED (1 << 1)
#define XPRT_CONNECTED (1 << 1)
#define EJUKEBOX 528
#define NFS4ERR_DELAY 10008
#define NFS4ERR_GRACE 10013
#define AF_INET 2
#define AF_INET6 10
#define NFS_PROGRAM 100003
#define NLM_PROGRAM 100021
#define NFS_ACL_PROGRAM 100227
#define NFS4_CALLBACK_PROGRAM 0x40000000
#define NFSPROC4_COMPOUND 1
#define OP_SEQUENCE 53
#define OP_ILLEGAL 10044

enum { NLM_TEST = 1, NLM_UNLOCK = 4, NLM_GRANTED, NLM_GRANTED_MSG = 10, NLM_GRANTED_RES = 15 };
#define NLM_COOKIE_BYTES 32
#define NLM_LAST_STATUS 9

typedef struct {
	u32 val;
} kuid_t;
typedef struct {
	u32 cl_id;
} clientid_t;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Most kernels describe these in their own BTF, though they belong to modules. */
struct rpc_wait_queue {
	const char *name;
};
struct rpc_procinfo {
	u32 p_proc, p_statidx;
	const char *p_name;
};
struct rpc_message {
	const struct rpc_procinfo *rpc_proc;
	void *rpc_argp, *rpc_resp;
};
struct rpc_xprt {
	unsigned long state;
	const char *servername;
	const char *address_strings; /* an array, whose first is the address */
	struct __kernel_sockaddr_storage addr;
};
struct rpc_program {
	u32 number;
};
struct rpc_clnt {
	struct rpc_xprt *cl_xprt;
	u32 cl_prog, cl_vers;
	const struct rpc_program *cl_program;
};
struct rpc_rqst {
	u32 rq_xid;
	struct rpc_task *rq_task;
	struct rpc_xprt *rq_xprt;
	unsigned long rq_xmit_bytes_sent, rq_reply_bytes_recvd;
	s64 rq_rtt, rq_xtime;
	int rq_ntrans;
};
struct rpc_task {
	int tk_status;
	unsigned long tk_runstate;
	struct rpc_wait_queue *tk_waitqueue;
	struct rpc_message tk_msg;
	struct rpc_clnt *tk_client;
	struct rpc_xprt *tk_xprt;
	struct rpc_rqst *tk_rqstp;
	void *tk_calldata;
	s64 tk_start;
	unsigned short tk_pid;
};
struct nfs_client {
	unsigned long cl_state;
	char *cl_hostname;
	struct rpc_clnt *cl_rpcclient;
	struct __kernel_sockaddr_storage cl_addr;
};
struct nfs_server {
	struct nfs_client *nfs_client;
};

struct kvec {
	void *iov_base;
};
struct xdr_buf {
	struct kvec head[1];
};
struct xdr_stream {
	__be32 *p;
	struct rpc_rqst *rqst;
};
struct nlm_res {
	__be32 status;
};
struct lockd_res { /* its name in Linux 7.3 */
	__be32 status;
};

struct nfs_fh {
	unsigned short size;
};
struct nfs_inode {
	struct nfs_fh fh;
	struct inode vfs_inode;
};
struct nfs_removeargs {
	const struct nfs_fh *fh;
};
struct nfs4_create_arg {
	const struct nfs_fh *dir_fh;
};
struct nfs4_opendata {
	struct dentry *dentry;
};
struct nfs4_delegreturndata {
	struct inode *inode;
};

struct svc_cred {
	kuid_t cr_uid;
};
struct svc_rqst {
	struct __kernel_sockaddr_storage rq_addr;
	struct svc_cred rq_cred;
	__be32 rq_xid;
	u32 rq_prog, rq_vers, rq_proc;
	void *rq_argp, *rq_resp;
	struct svc_xprt *rq_xprt;
	struct svc_deferred_req *rq_deferred;
	s64 rq_stime;
	struct xdr_buf rq_arg;
	struct xdr_stream rq_arg_stream;
	__be32 *rq_accept_statp; /* Linux 6.3 */
};
struct svc_export {
	struct path ex_path;
};
struct svc_fh {
	struct dentry *fh_dentry;
	struct svc_export *fh_export;
};
struct nfsd4_op {
	u32 opnum;
};
struct nfsd4_compoundargs {
	struct nfsd4_op *ops;
};
struct nfsd4_compound_state {
	struct svc_fh current_fh;
};
struct nfsd4_compoundres {
	u32 opcnt;
	struct nfsd4_compound_state cstate;
};
struct nfs4_client {
	clientid_t cl_clientid;
	struct __kernel_sockaddr_storage cl_addr;
};
struct nfs4_file {
	struct inode *fi_inode;
};
struct nfs4_stid {
	struct nfs4_client *sc_client;
	struct nfs4_file *sc_file;
};

#pragma clang attribute pop
