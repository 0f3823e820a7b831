use super::*;

/// `stack` is outermost first; a frame may end in `@module`.
fn diagnose(stack: &str, known_nfs: bool) -> Diagnosis {
    let frame = |text: &str| {
        let mut parts = text.split('@');
        Frame::in_module(parts.next().unwrap(), parts.next())
    };
    let frames: Vec<_> = stack.split_terminator(';').rev().map(frame).collect();
    classify(frames.iter(), known_nfs)
}

#[test]
fn the_table_is_in_order_and_documented() {
    let docs = include_str!("../../../docs/causes.md");
    for (index, entry) in CAUSES.iter().enumerate() {
        assert_eq!(entry.cause as usize, index);
        assert!(docs.contains(&format!("## `{}`", entry.id)), "{}", entry.id);
        let mut patterns = entry.frames.iter().chain(entry.innermost);
        assert!(patterns.all(|pattern| !pattern.starts_with('_') && !only_sleeps(pattern)));
    }
}

/// The expected causes are model-labelled; `?` means unconfirmed.
#[test]
fn stacks_get_the_cause_of_their_innermost_rule() {
    let rows = "
        state-recovery nfs4_do_open;nfs4_handle_exception;nfs4_wait_clnt_recover;nfs_wait_bit_killable
        state-recovery kthread;nfs4_run_state_manager;nfs4_drain_slot_tbl;wait_for_completion_interruptible
        state-recovery nfs4_proc_lock;nfs4_handle_exception;nfs4_wait_clnt_recover
        stateid-order nfs4_do_open;update_open_stateid.isra.0;schedule_timeout;schedule;__schedule
        server-delay nfs4_do_open;nfs4_handle_exception;schedule_timeout;schedule
        server-delay nfs4_run_state_manager;nfs4_do_reclaim;nfs4_handle_exception
        server-delay nfs3_proc_getattr;nfs3_rpc_wrapper.constprop.0;schedule_timeout
        rpc-wait nfs3_proc_getattr;nfs3_rpc_wrapper.constprop.14;rpc_call_sync;__rpc_execute
        rpc-wait nfs4_handle_exception;nfs4_inode_return_delegation;rpc_wait_bit_killable
        rpc-wait ovl_lookup;lookup_slow;nfs_lookup_revalidate;rpc_wait_bit_killable
        rpc-wait nfs_readdir;do_read_cache_page;nfs4_proc_readdir;rpc_wait_bit_killable
        rpc-wait nfsd;nfsd_vfs_write;nfs_file_write;rpc_wait_bit_killable
        file-lock nfs_flock;nlmclnt_lock;nlmclnt_call;rpc_call_sync;rpc_wait_bit_killable
        file-lock do_setlk;nfs4_proc_lock;wait_woken;schedule_timeout
        writeback nfs_lock;do_setlk;nfs_sync_mapping;nfs_wb_all;wait_on_page_bit
        writeback nfs_file_write;nfs_updatepage;nfs_lock_and_join_requests;io_schedule
        writeback nfs_writepages;write_cache_pages;wait_on_page_bit;io_schedule
        page-wait nfs_writepages;write_cache_pages;folio_wait_bit_common
        writeback? folio_wait_writeback;folio_wait_bit_common
        writeback? __x64_sys_syncfs;sync_inodes_sb;wb_wait_for_completion
        page-wait nfs_wb_all;nfs_writepages;write_cache_pages;__folio_lock;folio_wait_bit_common
        page-wait nfs_file_read;nfs_clear_invalid_mapping;nfs_wait_bit_killable
        page-wait? handle_mm_fault;filemap_fault;folio_wait_bit_common;io_schedule
        vfs-lock nfs_file_write;nfs_start_io_write
        vfs-lock path_openat;lookup_fast;nfs_lookup_revalidate;__nfs_lookup_revalidate
        vfs-lock nfs4_do_open;nfs_fhget;find_inode;__wait_on_freeing_inode;schedule
        vfs-lock? do_filp_open;path_openat
        vfs-lock? vfs_statx;path_openat;rwsem_down_write_slowpath;schedule_preempt_disabled
        vfs-lock? path_openat;do_last;mutex_lock;__mutex_lock_slowpath;schedule
        vfs-lock? __x64_sys_unlink;filename_unlinkat;__start_dirop
        vfs-lock? do_filp_open;path_openat;rwbase_write_lock;schedule
        upcall nfs_getattr;__rpc_execute;call_decode;nfs_idmap_get_key;call_usermodehelper_exec
        upcall nfs_getattr;__rpc_execute;call_refresh;gss_cred_init;schedule
        mount nfs4_create_server;nfs_match_client;nfs_wait_client_init_complete;schedule
        pnfs-layout nfs_readahead;ff_layout_pg_init_read;msleep;schedule_timeout
        nfsd-callback nfsd;nfsd4_destroy_session;__flush_workqueue
        nfsd-storage nfsd;nfsd_create;vfs_create;xfs_create;down_write
        nfsd-storage nfsd;nfsd4_read;filemap_get_pages;folio_wait_bit_common
        nfsd-storage nfsd_dispatch;nfsd_commit;vfs_fsync;vendor_sync;schedule
        not-nfs ext4_sync_file;file_write_and_wait_range;folio_wait_writeback
        not-nfs vfs_write;vendor_write@vxfs;down_write
        not-nfs path_openat;do_open;fifo_open;wait_for_partner;schedule
        not-nfs exc_page_fault;do_user_addr_fault;down_read;rwsem_down_read_slowpath
        not-nfs __request_module;call_usermodehelper_exec;wait_for_completion
        not-nfs kthread;nfsd;svc_recv;schedule
        not-nfs do_nanosleep;schedule
        unknown nfs_file_read;nfs_something_new;schedule
        unknown nfs_file_read;cachefiles_read;ext4_bread;__wait_on_buffer
        unknown nfs_getattr;__rpc_execute;rpc_malloc;__alloc_pages;reclaim_throttle
        unknown [unknown]";
    for row in rows.trim().lines() {
        let (expected, stack) = row.trim().split_once(' ').unwrap();
        let found = diagnose(stack, false);
        let doubt = if found.confirmed { "" } else { "?" };
        assert_eq!(format!("{}{doubt}", found.cause.id()), expected, "{stack}");
    }
}

#[test]
fn outside_evidence_confirms_a_stack_without_a_filesystem() {
    let lock = diagnose("path_openat;rwsem_down_write_slowpath", true);
    assert_eq!(lock, Diagnosis::of(Cause::VfsLock));
    assert_eq!(diagnose("do_nanosleep", true).cause, Cause::Unknown);
}
